#include "client/view/analysis/bursts.h"

#include <math.h>

#define LEAST_RATIO 2.0
#define STEEP_RATIO 8.0
#define LEAST_SURPRISE 20.0 // Chance alone gets there once in about a billion tries.
#define LONGEST_SHARE 0.8   // What fills more of the recording is the recording.
#define LONGEST_SILENCE_BINS 10
#define LIKE_SIZE 0.3

double burst_surprise(double seen, double expected) {
    return seen > 0 ? seen * log(seen / expected) - (seen - expected) : expected;
}

bool burst_is_habit(uint32_t count, double seconds) {
    return count >= MAX(4, seconds / 90);
}

static double length(const struct burst *burst) {
    return burst->last_bin - burst->first_bin + 1.0;
}

static double extra(const struct burst *burst, double usual) {
    return (double)burst->samples - usual * length(burst);
}

// The next stretch from cell *AT on whose sum of (samples - LEVEL) over its bins is greatest.
static bool next_run(const struct series *series, double level, uint32_t *at, struct burst *run) {
    const struct cell *cells = series->cells;
    while (*at < series->cell_count && cells[*at].samples <= level)
        ++*at;
    if (*at == series->cell_count)
        return false;
    *run = (struct burst){.first_bin = cells[*at].bin};
    double sum = -level, peak = 0;
    uint64_t samples = 0;
    for (uint32_t bin = run->first_bin; *at < series->cell_count; bin = cells[(*at)++].bin) {
        uint32_t step = cells[*at].bin - bin;
        if (step > LONGEST_SILENCE_BINS || (step > 0 && sum <= level * (step - 1)))
            break;
        sum += cells[*at].samples - level * step;
        samples += cells[*at].samples;
        if (sum > peak) {
            peak = sum;
            run->last_bin = cells[*at].bin;
            run->samples = samples;
        }
    }
    return true;
}

static void judge(const struct series *series, struct burst *run) {
    double rest = series->bins - length(run);
    // Half a sample stands in for none, which would make any burst infinitely surprising.
    run->usual = MAX((double)(series->samples - run->samples), 0.5) / MAX(rest, 1);
    double rate = (double)run->samples / length(run);
    double least_ratio = rate - run->usual >= series->least_rise ? LEAST_RATIO : STEEP_RATIO;
    bool stands_out = length(run) <= LONGEST_SHARE * series->bins &&
                      extra(run, run->usual) >= series->least_extra &&
                      rate >= least_ratio * run->usual;
    run->score = stands_out ? burst_surprise((double)run->samples, run->usual * length(run)) : 0;
}

// Tries levels from a little above the mean up to half the peak, for long bursts and for sharp
// ones.
static struct burst find_best(const struct series *series) {
    struct burst best = {0}, run;
    uint32_t peak = 0;
    for (uint32_t i = 0; i < series->cell_count; i++)
        peak = MAX(peak, series->cells[i].samples);
    double level = MAX(1.15 * (double)series->samples / series->bins, 0.25);
    // A higher level only trims and splits runs, so it is no use once all are too small.
    for (bool large = true; large;) {
        large = false;
        for (uint32_t at = 0; next_run(series, level, &at, &run);) {
            if ((double)run.samples < series->least_extra)
                continue;
            large = true;
            judge(series, &run);
            best = run.score > best.score ? run : best;
        }
        large &= level < peak / 2.0;
        level = MIN(2 * level, peak / 2.0);
    }
    return best;
}

bool burst_find(const struct series *series, struct burst *burst) {
    if ((double)series->samples < series->least_extra)
        return false;
    struct burst best = find_best(series), run;
    if (best.score < LEAST_SURPRISE)
        return false;

    // All the bursts of a like size, as one.
    struct burst all = best;
    double rate = (double)best.samples / length(&best);
    double level = best.usual + (rate - best.usual) / 4;
    for (uint32_t at = 0; next_run(series, level, &at, &run);) {
        if ((run.first_bin <= best.last_bin && run.last_bin >= best.first_bin) ||
            extra(&run, best.usual) < LIKE_SIZE * extra(&best, best.usual))
            continue;
        best.repeats++;
        all.first_bin = MIN(all.first_bin, run.first_bin);
        all.last_bin = MAX(all.last_bin, run.last_bin);
    }
    if (!burst_is_habit(best.repeats + 1, series->bins * BURST_BIN_NS / NS_PER_SEC)) {
        *burst = best;
        burst->score /= best.repeats + 1;
        return true;
    }
    // Many bursts that keep to one part of the recording are one episode.
    all.samples = 0;
    for (uint32_t i = 0; i < series->cell_count; i++)
        if (series->cells[i].bin >= all.first_bin && series->cells[i].bin <= all.last_bin)
            all.samples += series->cells[i].samples;
    judge(series, &all);
    *burst = all;
    return length(&all) <= series->bins / 2 && all.score >= LEAST_SURPRISE &&
           (double)all.samples >= STEEP_RATIO * all.usual * length(&all);
}
