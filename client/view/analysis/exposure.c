#include "client/view/analysis/exposure.h"

#include <math.h>

// Less of a CPU's time than this says too little of the rest.
#define LEAST_CPU_SHARE 0.05

struct exposure exposure_read(struct query *query, const struct filter *filter, uint32_t host) {
    struct exposure exposure = {.stretches = stretches_read(query, filter, host),
                                .scales = TABLE_OF(double)};
    struct span window = query_window(query, filter);
    exposure.coverage = coverage_of(&exposure.stretches, ALL_CPU_BITS);
    exposure.recorded_ns = coverage_ns(&exposure.coverage, window);
    exposure.is_whole = coverage_share(&exposure.coverage, window) == 1;
    EACH_ROW (uint32_t, cpu, &exposure.stretches.cpus) {
        double share =
            ratio(stretches_cpu_ns(&exposure.stretches, *cpu, window), exposure.recorded_ns);
        bool is_missing = share < LEAST_CPU_SHARE;
        exposure.missing_cpus += is_missing && exposure.recorded_ns > 0;
        *(double *)table_reach(&exposure.scales, *cpu) = is_missing ? 1 : 1 / share;
    }
    return exposure;
}

void exposure_release(struct exposure *exposure) {
    stretches_release(&exposure->stretches);
    coverage_release(&exposure->coverage);
    table_release(&exposure->scales);
}

// What a sample's weight is to be multiplied by: 0 if its time was not recorded.
static double scale_of(const struct exposure *exposure, const struct chunk_sample *sample) {
    int64_t time_ns = (int64_t)sample->time_ns;
    const double *scales = exposure->scales.rows;
    if (sample->cpu < exposure->scales.count && scales[sample->cpu] > 0)
        return stretches_find(&exposure->stretches, sample->cpu, time_ns) ? scales[sample->cpu] : 0;
    struct span near = {.start_ns = time_ns, .end_ns = time_ns + 1};
    return coverage_share(&exposure->coverage, near) > 0;
}

// A wait belongs to no CPU, and may begin long before the record does. It keeps its recorded part.
static void shorten_wait(const struct exposure *exposure, struct span window,
                         struct chunk_sample *wait) {
    struct span span = span_intersect(wait_span(wait), window);
    wait->time_ns = (uint64_t)span.end_ns;
    wait->value = coverage_ns(&exposure->coverage, span);
}

uint64_t exposure_apply(const struct exposure *exposure, struct slice *slice) {
    struct chunk *chunk = slice->chunk;
    uint64_t seen = 0;
    uint32_t kept = 0;
    double carried = 0; // Weights are whole numbers, and may be as small as 1.
    bool is_waits = chunk->stream.kind == STREAM_WAITS;
    if (exposure->is_whole && !is_waits && chunk->stream.period > 0)
        return chunk->stream.period * chunk_count(chunk, CHUNK_SAMPLES);
    EACH_SAMPLE (sample, slice) {
        double scale = 1;
        if (is_waits)
            shorten_wait(exposure, slice->window, sample);
        else if (!exposure->is_whole)
            scale = scale_of(exposure, sample);
        uint64_t weight = slice_weight(slice, sample);
        if (scale == 0 || weight == 0)
            continue;
        seen += weight;
        if (!is_waits) {
            double scaled = MIN((double)weight * scale + carried, (double)TIME_MAX_NS);
            sample->value = (uint64_t)scaled;
            carried = scaled - floor(scaled);
        }
        chunk_samples(chunk)[kept++] = *sample;
    }
    chunk->tables[CHUNK_SAMPLES].count = kept;
    chunk->stream.period = 0; // Each sample now has its own weight.
    return seen;
}
