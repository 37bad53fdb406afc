// The main thread's timers. Each fires once for each time that it is armed.
#pragma once

#include "core/base/base.h"

#include <systemd/sd-event.h>

// Not armed yet.
static inline int timer_new(sd_event *loop, sd_event_source **timer,
                            sd_event_time_handler_t handler, void *context) {
    const uint64_t accuracy_us = 10000;
    int r =
        sd_event_add_time(loop, timer, CLOCK_MONOTONIC, UINT64_MAX, accuracy_us, handler, context);
    return MIN(r, 0);
}

static inline void timer_arm(sd_event_source *timer, uint64_t delay_ns) {
    sd_event_source_set_time(timer, (clock_ns(CLOCK_MONOTONIC) + delay_ns) / NS_PER_US + 1);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static inline void timer_cancel(sd_event_source *timer) {
    sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}
