// A round: what one pass over the rings found, on its way from harvest to the pipeline.
#pragma once

#include "core/base/table.h"
#include "core/perf/record.h"
#include "daemon/resolver/arena.h"
#include "daemon/sources/vitals/vitals.h"

struct source;

// Its parts lie in the arena from `offset` on: the kernel's chain, the user chain, the registers,
// the raw data and the stack, each starting on a word.
struct queued_sample {
    uint64_t time_ns;
    uint64_t period;
    uint64_t offset;
    struct source *source;
    uint32_t pid;
    uint32_t tid;
    uint32_t depth; // In its ring, so a greater one is older.
    uint16_t cpu;
    uint16_t kernel_depth;
    uint16_t user_depth;
    uint16_t raw_bytes;
    uint16_t stack_bytes;
    uint8_t register_count;
    uint8_t abi;
    uint8_t flags;      // As in struct chunk_sample.
    bool stack_dropped; // For want of room in the queue.
};

#define LOSS_ANY_CPU UINT32_MAX

struct queued_loss {
    struct source *source;
    const char *cause;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t count;
    uint32_t cpu;
};

// Where the next sample goes. A block is filled across rounds.
struct round_writer {
    struct arena *arena;
    int block;
    size_t used_bytes;
};

#define ROUND_WRITER(arena_pointer) ((struct round_writer){(arena_pointer), -1, ARENA_BLOCK_BYTES})

struct round {
    struct task task;
    struct harvest *harvest;
    struct pipeline *pipeline;
    struct arena *arena;
    uint64_t horizon_ns;      // Every sample from before this is in this round or an earlier one.
    struct table samples;     // struct queued_sample
    struct table losses;      // struct queued_loss
    struct table full_blocks; // int. No later round uses them.
    struct capture *capture;  // To be completed once the round is stored.
    struct survey *survey;    // Owned. For that capture.
    struct vitals_reading vitals;
};

struct round *round_new(struct arena *arena);
// Gives back its blocks, and its share of each source's quota.
void round_free(struct round *round);

// Copies the sample. -ENOBUFS if its source has used up its quota.
int round_add(struct round *round, struct round_writer *writer, struct source *source, uint32_t cpu,
              const struct record_sample *sample, size_t depth);
void round_drop_last(struct round *round);
// Ends the writer's use of the arena.
void round_finish_block(struct round *round, struct round_writer *writer);

void round_sort(struct round *round);

static inline struct queued_sample *round_samples(const struct round *round) {
    return round->samples.rows;
}

static inline uint64_t queued_user_chain(const struct queued_sample *sample) {
    return sample->offset + sample->kernel_depth * sizeof(uint64_t);
}

static inline uint64_t queued_registers(const struct queued_sample *sample) {
    return queued_user_chain(sample) + sample->user_depth * sizeof(uint64_t);
}

static inline uint64_t queued_raw(const struct queued_sample *sample) {
    return queued_registers(sample) + sample->register_count * sizeof(uint64_t);
}

static inline uint64_t queued_stack(const struct queued_sample *sample) {
    return queued_raw(sample) + roundup(sample->raw_bytes, sizeof(uint64_t));
}
