// What the writer and the reader of checkpoints agree on: the names of segments, and how a block is
// known. For background jobs.
#pragma once

#include "core/base/table.h"
#include "core/format/block.h"

// Where the block with this key is.
struct place {
    uint64_t key;
    uint64_t at; // A segment's number, or an offset in memory.
};

#define PLACES TABLE_KEYED(struct place, at)

static inline uint64_t segment_block_key(const struct block *block) {
    return (uint64_t)block->size << 32 | block->checksum;
}

static inline size_t segment_block_bytes(uint64_t key) {
    return (size_t)(key >> 32);
}

// NULL if PLACES lacks the key.
const struct place *segment_find_block(const struct table *places, uint64_t key);

struct segment_name {
    char text[24];
};

struct segment_name segment_name(uint64_t number);

// Fills NUMBERS, a table of uint64_t, with the checkpoint's segments in ascending order.
int segment_list(int checkpoint_fd, struct table *numbers);
