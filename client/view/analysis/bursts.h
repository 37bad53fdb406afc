// Finds the stretch in which something was sampled far more often than in the rest of a recording,
// unless such stretches are its habit. docs/profview.md gives the rule in words.
#pragma once

#include "client/view/support.h"

#define BURST_BIN_NS ((int64_t)(100 * NS_PER_MS))

struct cell {
    uint32_t bin;
    uint32_t samples;
};

struct series {
    const struct cell *cells; // In order of bin. Bins with few samples may be left out.
    uint32_t cell_count;
    uint64_t samples;   // Those left out too.
    double bins;        // The length of the recording.
    double least_extra; // Fewer samples than this above the usual are no burst.
    double least_rise;  // In samples a bin. A smaller rise counts only if it is a steep one.
};

struct burst {
    uint32_t first_bin;
    uint32_t last_bin;
    uint64_t samples;
    double usual;     // Samples in a bin outside it.
    double score;     // Higher is less like the rest.
    uint32_t repeats; // Other bursts of a like size.
};

bool burst_find(const struct series *series, struct burst *burst);

// Whether something that happened COUNT times in a recording of this length is its habit.
bool burst_is_habit(uint32_t count, double seconds);

// The logarithm of how much likelier SEEN is at its own Poisson rate than at EXPECTED.
double burst_surprise(double seen, double expected);
