// Snapshots going into their folder, and the list of those there. A file gets its name only once it
// is whole and on disk. This can block, so it is for background jobs.
#pragma once

#include "core/base/error.h"
#include "daemon/config/config.h"
#include "daemon/snapshots/folder/inventory.h"
#include "daemon/snapshots/info.h"

struct folder_file {
    json_object *header; // With its reasons. Borrowed, as are the chunks.
    const struct buffer *chunks;
    bool is_automatic;
};

// Opens the folder, and makes it first if it is missing.
int folder_open(const char *folder);

// Writes a header block and the chunks that it describes.
int folder_write_parts(int fd, const struct buffer *head, const struct buffer *chunks);

// Makes room, writes the file under a new name, and syncs it. INVENTORY may be empty or out of
// date. Free *SAVED with free().
int folder_save(const struct snapshots_config *config, struct inventory *inventory,
                const struct folder_file *file, struct snapshot_info **saved, struct error *error);

// Calls VISIT for each snapshot, oldest first. INFO lasts only for the call.
int folder_list(const char *folder, void (*visit)(void *context, const struct snapshot_info *info),
                void *context, struct error *error);
