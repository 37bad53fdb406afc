// What the snapshot folder holds. Like all in this folder of the source, it can block, so it is for
// background jobs. An inventory belongs to one thread at a time.
#pragma once

#include "core/base/base.h"

#include <sys/stat.h>

struct inventory_entry {
    char *name;
    uint64_t size_bytes;
    uint64_t modified_ns;
    bool is_own; // See ownership.h.
    bool is_automatic;
    bool is_kept;
    bool is_chosen; // For retention's use.
};

struct inventory {
    struct inventory_entry *entries; // Every *.profsnap, oldest first.
    size_t count;
    size_t capacity;
    struct stat folder; // As it was just before.
};

// Also removes the drafts of killed writers, and the marks of snapshots that are gone.
int inventory_take(struct inventory *inventory, int folder_fd);
// Whether no file has come or gone since.
bool inventory_is_current(const struct inventory *inventory, int folder_fd);

// These two never block. FROM is left empty.
void inventory_move(struct inventory *to, struct inventory *from);
void inventory_release(struct inventory *inventory);
