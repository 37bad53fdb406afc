// Who used the CPU and when, in one pass. A feature is a process name, or that with a function
// anywhere on its stack. Features have a timeline only for the host being read.
#pragma once

#include "client/view/analysis/bursts.h"
#include "client/view/query/coverage.h"
#include "client/view/query/paths.h"

#define WHOLE_PROCESS UINT32_MAX
#define TIMELINE_MAX_COLUMNS 120

// A feature's weight a nanosecond, which for CPU time is in CPUs, across hosts.
struct host_rates {
    double sum, squares, highest, lowest;
    uint32_t highest_host, lowest_host;
    uint32_t hosts;      // That have it,
    uint32_t hosts_mask; // and the XOR of their numbers.
};

struct feature {
    uint32_t process; // A string of the catalog.
    uint32_t frame;
    uint64_t self;
    uint64_t total;
    struct host_rates rates;
    uint64_t host_total;
    uint64_t host_samples;  // In its timeline: see `longest_period`.
    uint64_t host_cpu_bits; // Where it ran.
    struct cell *cells;
    uint32_t cell_count;
    size_t cell_capacity;
};

struct usage {
    uint64_t name; // A string of the catalog.
    uint64_t weight;
    uint64_t samples;
};

struct process_usage {
    struct usage usage;
    uint64_t timeline[TIMELINE_MAX_COLUMNS];
};

struct activity {
    struct span window;
    uint32_t columns;
    uint32_t least_in_cell; // Bins with fewer samples are not kept, to bound memory.
    // A reload can change an event's rate. Faster streams are then thinned at random to this
    // period, so that a sample is worth the same throughout a feature's timeline.
    uint64_t longest_period;
    unsigned short random[3];
    struct catalog catalog;
    struct table features;
    struct table active; // The numbers of the features that the current host has.
    struct table processes;
    struct table units;
    struct process_usage all;
    bool untimed;
    struct paths paths;
    struct table counters;
    struct table touched;
};

struct activity activity_make(struct span window, uint32_t columns);
void activity_release(struct activity *activity);
void activity_add(struct activity *activity, const struct slice *slice);
// The feature's timeline on the current host.
struct series activity_series(struct feature *feature);
// Folds the current host's totals into `rates`, unless RECORDED_NS is 0, and forgets its timelines.
void activity_end_host(struct activity *activity, uint32_t host, uint64_t recorded_ns);

static inline struct feature *activity_feature(const struct activity *activity, uint32_t number) {
    return table_row(&activity->features, number);
}

// The timeline's column for a time.
static inline uint32_t activity_column(const struct activity *activity, int64_t time_ns) {
    double place = ratio((double)(time_ns - activity->window.start_ns), span_ns(activity->window));
    return (uint32_t)MIN(MAX(place * activity->columns, 0), activity->columns - 1);
}
