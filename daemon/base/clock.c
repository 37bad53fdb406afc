#include "daemon/base/clock.h"

#define MAX_READING_NS (50 * NS_PER_US)
#define MAX_TRIES 8

int milliseconds_until(uint64_t deadline_ns) {
    uint64_t time_ns = now_ns();
    if (deadline_ns <= time_ns)
        return 0;
    return (int)MIN((deadline_ns - time_ns - 1) / NS_PER_MS + 1, INT32_MAX);
}

int64_t wall_offset_ns(void) {
    // Being preempted between the two clocks would look like a step.
    for (int tries = 0;; tries++) {
        uint64_t before_ns = now_ns();
        uint64_t wall_ns = clock_ns(CLOCK_REALTIME);
        uint64_t took_ns = now_ns() - before_ns;
        if (took_ns < MAX_READING_NS || tries == MAX_TRIES)
            return (int64_t)(wall_ns - (before_ns + took_ns / 2));
    }
}
