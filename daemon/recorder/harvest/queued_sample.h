// A sample on its way from a ring to the history. Its bulk lies in the arena, where the resolver
// can read it.
#pragma once

#include "core/base/table.h"
#include "core/perf/record.h"
#include "daemon/resolver/arena.h"

// Its parts lie in the arena from `offset` on: the kernel's chain, the user chain, the registers,
// the raw data and the stack, each starting on a word.
struct queued_sample {
    uint64_t time_ns;
    uint64_t period;
    uint64_t offset;
    uint32_t pid;
    uint32_t tid;
    uint32_t depth; // In its ring, so a greater one is older.
    uint16_t cpu;
    uint16_t kernel_depth;
    uint16_t user_depth;
    uint16_t raw_bytes;
    uint16_t stack_bytes;
    uint8_t feed; // Its number in the round's set.
    uint8_t register_count;
    uint8_t abi;
    uint8_t flags;          // As in struct chunk_sample.
    bool has_dropped_stack; // For want of room in the queue.
};

// Where the next sample goes. One thread's.
struct arena_writer {
    struct arena *arena;
    int block; // Or -1.
    size_t used_bytes;
};

static inline struct arena_writer arena_writer_for(struct arena *arena) {
    return (struct arena_writer){.arena = arena, .block = -1};
}

// Copies the record into the arena, and describes it in *SAMPLE. A block that has become full goes
// into FULL_BLOCKS, a table of int. -ENOBUFS if there is no room.
int queued_sample_copy(struct arena_writer *writer, struct table *full_blocks,
                       const struct record_sample *record, uint32_t register_count,
                       struct queued_sample *sample);
// Adds the writer's own block to those.
void arena_writer_finish(struct arena_writer *writer, struct table *full_blocks);
// Once no sample in them is needed. The table is left empty.
void arena_give_back_all(struct arena *arena, struct table *full_blocks);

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

static inline size_t queued_arena_bytes(const struct queued_sample *sample) {
    return queued_stack(sample) - sample->offset + roundup(sample->stack_bytes, sizeof(uint64_t));
}

static inline const uint64_t *queued_kernel_chain(const struct arena *arena,
                                                  const struct queued_sample *sample) {
    return (const void *)(arena->data + sample->offset);
}
