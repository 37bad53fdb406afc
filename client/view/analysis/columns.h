// A timeline in columns of equal length, for a sparkline or a chart.
#pragma once

#include "client/view/analysis/activity.h"

// How well a column's time was recorded.
enum column_record {
    COLUMN_RECORDED,
    COLUMN_PARTLY_RECORDED, // Its rate holds for what was seen. If that is nothing, it is unknown.
    COLUMN_UNRECORDED,
};

struct columns {
    struct span span;
    uint32_t count;
    uint64_t recorded_ns[TIMELINE_MAX_COLUMNS];
    double shares[TIMELINE_MAX_COLUMNS]; // Of all the CPUs' time.
    enum column_record records[TIMELINE_MAX_COLUMNS];
};

struct columns columns_make(const struct coverage *coverage, struct span span, uint32_t count);
int64_t columns_start_ns(const struct columns *columns, uint32_t column);
// WEIGHTS has one for each column. Rates are weight a nanosecond of recorded time.
double columns_rate(const struct columns *columns, const uint64_t *weights, uint32_t column);
double columns_peak_rate(const struct columns *columns, const uint64_t *weights);
// Whether a blank there would claim an idleness that nobody saw.
bool columns_is_unknown(const struct columns *columns, const uint64_t *weights, uint32_t column);
