// The history on disk, for after a power cut. A checkpoint is a hidden folder, named for its
// history and locked by its daemon. Each write adds a numbered segment: a header that lists every
// block of the history, and the blocks that no older segment has. Only once that is synced do the
// segments go that nothing lists any more, so some segment's list is always complete.
#pragma once

#include "core/base/json.h"
#include "core/base/table.h"

// It belongs to one background job at a time.
struct checkpoint {
    char name[80];
    char folder[PATH_MAX]; // The snapshot folder that `fd` is in.
    int fd;
    uint64_t segment;    // The newest.
    struct table places; // Which segment holds each block.
};

// The name is the same for as long as the history in STORE_FD lives.
void checkpoint_init(struct checkpoint *checkpoint, int store_fd);
// Locks the checkpoint NAME, if that is one that no daemon holds. -EBUSY otherwise.
int checkpoint_claim(struct checkpoint *checkpoint, const char *folder, const char *name);
// Leaves the files.
void checkpoint_release(struct checkpoint *checkpoint);

// Adds "order" to HEADER. After an error, the last write still stands.
int checkpoint_write(struct checkpoint *checkpoint, const char *folder, json_object *header,
                     const struct buffer *chunks);
// Removes the files, also those that an earlier process wrote in FOLDER for the same history.
void checkpoint_discard(struct checkpoint *checkpoint, const char *folder);
