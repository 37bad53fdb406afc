// The triggers that wait for their snapshot, and which of them can share one. The caller passes
// the time in.
#pragma once

#include "daemon/snapshots/trigger.h"

#define QUEUE_MAX_TRIGGERS 1024

// The main thread's.
struct trigger_queue {
    struct trigger *waiting; // In the order of their coming.
    // Rules and people each have room for QUEUE_MAX_TRIGGERS, so neither crowds out the other.
    size_t automatic_count;
    size_t requested_count;
};

// Adds a copy. -EBUSY if there is no room, or -ENOMEM.
int queue_add(struct trigger_queue *queue, const struct trigger *trigger);

// Takes out the first trigger that is due at TIME_NS, with those due that ask for the same and fit
// in one header. NULL if there is none. With ONLY_STREAMED, the others stay.
struct trigger *queue_take_due(struct trigger_queue *queue, uint64_t time_ns, bool only_streamed);

// The first time after TIME_NS at which a trigger comes due, or UINT64_MAX.
uint64_t queue_next_due_ns(const struct trigger_queue *queue, uint64_t time_ns);
