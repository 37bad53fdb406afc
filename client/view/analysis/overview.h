// All that the first screen tells, in any of its forms.
#pragma once

#include "client/view/analysis/findings.h"
#include "client/view/analysis/quality.h"
#include "client/view/analysis/vitals.h"
#include "client/view/analysis/waits.h"

#define OVERVIEW_TOP 10
#define OVERVIEW_STALLS 5

struct overview {
    struct activity activity; // Its processes and units are sorted, the heaviest first.
    struct coverage coverage; // Of all the hosts together.
    struct quality quality;
    struct notes notes;
    struct findings changes;
    struct findings odd_hosts;
    struct waits waits;
    const struct wait_group *stalls[OVERVIEW_STALLS];
    uint32_t stall_count;
    struct table vital_jumps;
    const struct feature *functions[OVERVIEW_TOP]; // By self.
    uint32_t function_count;
    uint32_t hosts;        // That the filter takes, and that were recorded in its window.
    uint32_t uneven_hosts; // Of those: not compared, since a CPU lacks much of its record.
    double cpu_ns;         // What all their CPUs could have done while they were recorded.
};

// COLUMNS is the width of the timelines.
void overview_read(struct overview *overview, struct query *query, const struct filter *filter,
                   uint32_t columns);
void overview_release(struct overview *overview);
