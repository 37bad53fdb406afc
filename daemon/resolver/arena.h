// Memory shared with the resolver, which holds samples from harvest until they are stored.
// It is handed out in blocks, lowest first, so the pages in use stay few. Any thread may take and
// give back blocks. A block's contents belong to whoever has it.
#pragma once

#include "daemon/base/lock.h"

#define ARENA_BLOCK_BYTES (256 * KIB)
#define ARENA_BLOCKS 8192
#define ARENA_BYTES (ARENA_BLOCKS * ARENA_BLOCK_BYTES) // Address space, not memory.

struct arena {
    int fd;
    uint8_t *data;
    pthread_mutex_t lock; // For the rest.
    bool taken[ARENA_BLOCKS];
    size_t touched; // Blocks below this may have pages.
    size_t recent;  // Blocks below this have been taken since the last trim.
    uint64_t trimmed_ns;
};

int arena_open(struct arena *arena);
void arena_release(struct arena *arena);

// A block's number, or -ENOBUFS.
int arena_take(struct arena *arena);
void arena_give_back(struct arena *arena, int block);

// Now and then, frees the pages of blocks that a burst needed and that have not been needed since.
void arena_trim(struct arena *arena, uint64_t time_ns);
