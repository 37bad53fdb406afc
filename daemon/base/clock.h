// The daemon's times are CLOCK_MONOTONIC, like those in perf's records.
#pragma once

#include "core/base/base.h"

static inline uint64_t now_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

// now_ns, or a test's own clock.
typedef uint64_t clock_reader(void);

// A timeout for poll: the milliseconds from now to DEADLINE_NS, rounded up.
int milliseconds_until(uint64_t deadline_ns);

// What to add to now_ns() for Unix time.
int64_t wall_offset_ns(void);
