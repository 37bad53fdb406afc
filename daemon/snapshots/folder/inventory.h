// What the snapshot folder holds, from names and sizes alone. All that is in daemon/folder/ can
// block, so it is for chores.
#pragma once

#include "core/base/buffer.h"
#include "core/base/json.h"

#include <sys/stat.h>

// NAME.profsnap is kept for as long as NAME.profsnap.keep exists.
#define KEEP_SUFFIX ".keep"

struct inventory_entry {
    char *name;
    uint64_t size_bytes;
    uint64_t modified_ns;
    bool is_own; // Named as profd on this host names them.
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
void inventory_release(struct inventory *inventory);

// The header of the snapshot NAME, or NULL if it has none.
json_object *inventory_read_header(int folder_fd, const char *name);
