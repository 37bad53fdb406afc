// A survey: the threads that are still waiting at a trigger, with their stacks. None is stopped.
//
// The harvest thread takes it, since asking the kernel can't block. Reading a thread's stack can,
// so the opener does that. The pipeline then keeps the stacks of those that have not run meanwhile.
// The result goes into that one snapshot, and never into the history.
#pragma once

#include "core/base/table.h"
#include "daemon/sources/waits/waits.h"

struct batch;

struct survey {
    struct opener *opener;
    uint64_t time_ns;
    uint64_t left_out;
    struct buffer details; // struct probe_details, by process.
    struct table readings; // struct stack_reading *: one for each process, in the same order.
};

// One process's stacks.
struct stack_reading {
    struct job job;
    bool is_done;         // For the pipeline: whether what follows may be read.
    struct buffer stacks; // One after the other.
    size_t most_bytes;
    size_t count;
    struct {
        uint32_t tid;
        uint32_t bytes;
        uint64_t sp; // 0 if there is nothing to read.
        bool has_moved;
    } threads[];
};

// NULL if waits are off, or on failure.
struct survey *survey_take(const struct waits *waits, struct opener *opener);
void survey_free(struct survey *survey);

// Waits for the stacks, and checks that each thread is still in the same wait.
void survey_settle(struct survey *survey, const struct waits *waits, uint64_t deadline_ns);

// In survey_store.c. Appends chunk blocks: one with the count of what was left out to NOTES, and
// one with the waits to SAMPLES. ROUND must have been stored, and waits that ended in it are
// skipped.
int survey_store(const struct survey *survey, const struct waits *waits, const struct round *round,
                 struct batch *batch, struct buffer *notes, struct buffer *samples);

static inline struct probe_details *survey_details(const struct survey *survey) {
    return (void *)survey->details.data;
}

static inline struct stack_reading *survey_reading(const struct survey *survey, uint32_t row) {
    return *(struct stack_reading **)table_row(&survey->readings, row);
}
