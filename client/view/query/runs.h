// When each thread was on a CPU, exactly, from a recording of context switches.
#pragma once

#include "client/view/query/catalog.h"
#include "client/view/query/query.h"

struct run {
    struct span span;
    uint32_t thread; // The catalog's.
    uint32_t cpu;
    bool preempted;
};

// A table of struct run. A run whose start or end was not recorded is left out.
struct table runs_read(struct query *query, const struct filter *filter, struct catalog *catalog);
