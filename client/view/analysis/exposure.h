// Turns a host's samples in a window into what a whole record of its recorded time would have held,
// so that weight over that time is a true rate. What is outside recorded time counts for nothing,
// and a CPU that was recorded for half as long as the others counts double.
#pragma once

#include "client/view/query/coverage.h"

struct exposure {
    struct stretches stretches;
    struct coverage coverage;
    uint64_t recorded_ns;
    uint32_t missing_cpus; // That the host has at other times, but not in this window.
    bool is_whole;         // Nothing is missing, so samples count as they are.
    struct table scales;   // A double for each CPU number. 0 for one that no header lists.
};

struct exposure exposure_read(struct query *query, const struct filter *filter, uint32_t host);
void exposure_release(struct exposure *exposure);

// Changes the weights of a slice of that host. Returns the weight that was in fact seen.
uint64_t exposure_apply(const struct exposure *exposure, struct slice *slice);
