// The threads that are still waiting at a trigger. Harvest lists them, since asking the kernel
// can't block, and then they are the pipeline's. They go into that one snapshot, and never into the
// history.
#pragma once

#include "core/base/table.h"
#include "daemon/sources/waits/stack_reading.h"

// One process's threads, in `details`.
struct blocked_process {
    size_t first;
    size_t count;
    struct stack_reading *reading; // Or NULL.
};

struct blocked_threads {
    struct tracking *tracking;
    const struct probe *probe;
    size_t stack_bytes;
    uint64_t time_ns;
    uint64_t left_out;
    struct buffer details;  // struct probe_details, by process.
    struct table processes; // struct blocked_process
};

// Also starts reading their stacks. NULL on failure.
struct blocked_threads *blocked_threads_list(struct tracking *tracking, const struct probe *probe,
                                             size_t stack_bytes);
void blocked_threads_free(struct blocked_threads *threads);

static inline const struct probe_details *blocked_details(const struct blocked_threads *threads) {
    return (const void *)threads->details.data;
}
