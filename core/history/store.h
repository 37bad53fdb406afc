// The memory that holds the history: a memfd, so that a service manager can keep it through a crash
// or an upgrade. It is a table of slots, each naming an extent. Data is written first and its slot
// last, in one write, so a process killed at any point leaves whole entries.
#pragma once

#include "core/base/buffer.h"

#define STORE_SLOTS 16384

enum store_kind {
    STORE_FREE,
    STORE_BLOCK,   // A chunk block, as in a file.
    STORE_JOURNAL, // An open chunk, as encoded pieces, each after its varint length.
};

struct store_slot {
    uint64_t offset;
    uint32_t size;
    uint32_t kind;
};

// CLOCK_MONOTONIC.
struct store_times {
    uint64_t started_ns;  // When recording first began.
    uint64_t recorded_ns; // Up to when it has gone.
};

struct store {
    int fd;
    uint64_t end;
    struct store_times times;
    struct store_slot *slots;
    size_t count;
    size_t capacity;
};

// Takes ownership of FD, and goes on with what it holds. With -1 or junk, starts a new store.
int store_open(struct store *store, int fd);
void store_release(struct store *store);

int store_set_times(struct store *store, struct store_times times);

// Makes DATA the contents of SLOT, or of a free slot if SLOT is negative. Returns the slot.
int store_put(struct store *store, int slot, enum store_kind kind, const void *data, size_t size);
// Only for a journal.
int store_append(struct store *store, int slot, const void *data, size_t size);
void store_remove(struct store *store, int slot);

// Appends the slot's contents to OUT.
int store_read(const struct store *store, int slot, struct buffer *out);
