#include "client/view/analysis/columns.h"

// In a sliver of a column, one sample more or less would make a spike.
#define LEAST_RECORDED_SHARE 0.2
#define NEARLY_ALL 0.9

int64_t columns_start_ns(const struct columns *columns, uint32_t column) {
    return columns->span.start_ns +
           (int64_t)((double)span_ns(columns->span) * column / columns->count);
}

struct columns columns_make(const struct coverage *coverage, struct span span, uint32_t count) {
    struct columns columns = {.span = span, .count = count};
    for (uint32_t i = 0; i < count; i++) {
        struct span part = {.start_ns = columns_start_ns(&columns, i),
                            .end_ns = columns_start_ns(&columns, i + 1)};
        columns.recorded_ns[i] = coverage_ns(coverage, part);
        columns.shares[i] = coverage_share(coverage, part);
        // A gap seldom ends exactly where a column does.
        if (columns.recorded_ns[i] <= MIN(NS_PER_MS, span_ns(part) / 100))
            columns.records[i] = COLUMN_UNRECORDED;
        else if (columns.shares[i] < NEARLY_ALL)
            columns.records[i] = COLUMN_PARTLY_RECORDED;
    }
    return columns;
}

double columns_rate(const struct columns *columns, const uint64_t *weights, uint32_t column) {
    double least_ns = LEAST_RECORDED_SHARE * ratio(span_ns(columns->span), columns->count);
    if (columns->records[column] == COLUMN_UNRECORDED)
        return 0;
    return ratio(weights[column], MAX((double)columns->recorded_ns[column], least_ns));
}

double columns_peak_rate(const struct columns *columns, const uint64_t *weights) {
    double peak = 0;
    for (uint32_t i = 0; i < columns->count; i++)
        peak = MAX(peak, columns_rate(columns, weights, i));
    return peak;
}

bool columns_is_unknown(const struct columns *columns, const uint64_t *weights, uint32_t column) {
    return columns->records[column] != COLUMN_RECORDED &&
           columns_rate(columns, weights, column) == 0;
}
