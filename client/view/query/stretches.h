// When a host was recording an event, CPU by CPU. This is the one place that decides it: every
// rate, baseline and timeline is of this time, so that time without a record is never taken for
// idle.
//
// A CPU was recorded where a header says so, and where the event has chunks from before a reload.
// Loss notes, clock steps and chunks that can't be read are then taken out.
#pragma once

#include "client/view/query/query.h"

struct stretch {
    uint32_t cpu;
    struct span span;
    double share; // Of its samples that were kept: 1, or less where some were lost. Never 0.
};

struct stretches {
    struct table rows; // By CPU, then time. Those of a CPU do not overlap.
    struct table cpus; // A set of uint32_t: the CPUs that had the event at any time.
};

// For the events and CPUs that the filter takes. They are only right within its span.
struct stretches stretches_read(struct query *query, const struct filter *filter, uint32_t host);
void stretches_release(struct stretches *stretches);

// The stretch that holds a time of a CPU, or NULL.
struct stretch *stretches_find(const struct stretches *stretches, uint32_t cpu, int64_t time_ns);
// How much of SPAN a CPU was recorded for. A stretch counts by its share.
double stretches_cpu_ns(const struct stretches *stretches, uint32_t cpu, struct span span);
