#include "client/view/analysis/squeeze.h"

struct cut {
    uint32_t first_bin;
    uint32_t end_bin;
};

struct squeeze squeeze_make(struct span window) {
    return (struct squeeze){
        .window = window, .cuts = TABLE_OF(struct cut), .cells = TABLE_OF(struct cell)};
}

void squeeze_release(struct squeeze *squeeze) {
    table_release(&squeeze->cuts);
    table_release(&squeeze->cells);
}

static uint32_t nearest_bin(const struct squeeze *squeeze, int64_t time_ns) {
    return (uint32_t)MIN((time_ns - squeeze->window.start_ns + BURST_BIN_NS / 2) / BURST_BIN_NS,
                         INT32_MAX);
}

void squeeze_cut(struct squeeze *squeeze, struct span span) {
    struct cut cut = {.first_bin = nearest_bin(squeeze, span.start_ns),
                      .end_bin = nearest_bin(squeeze, span.end_ns)};
    if (cut.end_bin <= cut.first_bin)
        return;
    must(table_append(&squeeze->cuts, &cut));
    squeeze->cut_bins += cut.end_bin - cut.first_bin;
}

struct series squeeze_series(struct squeeze *squeeze, struct series series) {
    series.bins = MAX((double)span_ns(squeeze->window) / BURST_BIN_NS - squeeze->cut_bins, 1);
    if (squeeze->cuts.count == 0)
        return series;
    const struct cut *cut = squeeze->cuts.rows, *end = cut + squeeze->cuts.count;
    uint32_t bins_cut_before = 0;
    table_clear(&squeeze->cells);
    for (uint32_t i = 0; i < series.cell_count; i++) {
        struct cell cell = series.cells[i];
        for (; cut < end && cut->end_bin <= cell.bin; cut++)
            bins_cut_before += cut->end_bin - cut->first_bin;
        if (cut < end && cut->first_bin <= cell.bin) {
            series.samples -= cell.samples;
            continue;
        }
        cell.bin -= bins_cut_before;
        must(table_append(&squeeze->cells, &cell));
    }
    series.cells = squeeze->cells.rows;
    series.cell_count = squeeze->cells.count;
    return series;
}

static int64_t bin_start_ns(const struct squeeze *squeeze, int64_t bin) {
    EACH_ROW (struct cut, cut, &squeeze->cuts)
        if (cut->first_bin <= bin)
            bin += cut->end_bin - cut->first_bin;
    return squeeze->window.start_ns + bin * BURST_BIN_NS;
}

struct span squeeze_span(const struct squeeze *squeeze, const struct burst *burst) {
    struct span span = {.start_ns = bin_start_ns(squeeze, burst->first_bin),
                        .end_ns = bin_start_ns(squeeze, burst->last_bin) + BURST_BIN_NS};
    return span_intersect(span, squeeze->window);
}
