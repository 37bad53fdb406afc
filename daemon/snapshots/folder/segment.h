// What the writer and the reader of checkpoints agree on.
#pragma once

#include "core/format/block.h"
#include "daemon/snapshots/folder/checkpoint.h"

#define CHECKPOINT_PREFIX ".checkpoint-"

struct place {
    uint64_t key;
    uint64_t at; // A segment's number, or an offset in memory.
};

#define PLACES TABLE_KEYED(struct place, at)

static inline uint64_t checkpoint_key(const struct block *block) {
    return (uint64_t)block->size << 32 | block->checksum;
}

static inline const struct place *checkpoint_find(const struct table *places, uint64_t key) {
    int row = table_find(places, &key);
    return row < 0 ? NULL : table_row(places, (uint32_t)row);
}

// Opens and locks checkpoint->name in FOLDER.
int checkpoint_lock(struct checkpoint *checkpoint, const char *folder);
// Fills SEGMENTS, a table of uint64_t, with their numbers in ascending order.
int checkpoint_list(const struct checkpoint *checkpoint, struct table *segments);

struct segment_name {
    char text[24];
};

struct segment_name checkpoint_segment_name(uint64_t segment);
