// Copies the user stacks of one process's blocked threads. None is stopped. Reading another
// process's memory can hang, so it is a job for the opener.
#pragma once

#include "core/base/buffer.h"
#include "daemon/recorder/tracking/tracking.h"
#include "daemon/sources/waits/probe.h"

// The opener's until the job is over.
struct stack_reading {
    struct job job;
    const uint8_t *marks;
    size_t stack_bytes; // For one thread.
    size_t total_bytes; // For all. It stops before the thread that might not fit.

    struct buffer stacks; // One after the other.
    size_t read_count;
    size_t count;
    struct {
        uint32_t tid;
        uint32_t bytes; // 0 if it has run since it was described.
        uint64_t sp;    // 0 if there is nothing to read.
    } threads[];
};

struct stack_request {
    const struct probe_details *threads; // All of one process.
    size_t count;
    size_t stack_bytes;
    size_t total_bytes;
};

// Submits the job. NULL if memory runs out.
struct stack_reading *stack_reading_start(struct tracking *tracking, const struct probe *probe,
                                          struct stack_request request);
