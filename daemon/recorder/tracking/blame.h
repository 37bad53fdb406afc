// A file that crashed or hung the resolver is skipped for a while. Not for good: a host that is
// short of memory or CPU does the same to the resolver while it reads libc.
#pragma once

#include "core/base/base.h"

#define BLAME_FIRST_NS (5 * NS_PER_SEC)
#define BLAME_GROWTH 8
#define BLAME_LONGEST_NS (3600 * NS_PER_SEC)

struct blame {
    uint64_t until_ns;
    uint64_t duration_ns;
};

static inline void blame_add(struct blame *blame, uint64_t time_ns) {
    if (blame->duration_ns == 0)
        blame->duration_ns = BLAME_FIRST_NS;
    else
        blame->duration_ns = MIN(blame->duration_ns * BLAME_GROWTH, BLAME_LONGEST_NS);
    blame->until_ns = time_ns + blame->duration_ns;
}

static inline bool blame_holds(const struct blame *blame, uint64_t time_ns) {
    return time_ns < blame->until_ns;
}
