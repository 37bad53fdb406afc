// Snapshots going into their folder, and the list of those there.
#pragma once

#include "core/base/error.h"
#include "daemon/config/config.h"
#include "daemon/snapshots/folder/inventory.h"

struct folder_file {
    json_object *header; // With its reasons. Borrowed, as are the chunks.
    const struct buffer *chunks;
    bool is_automatic;
};

// Opens the folder, and makes it first if it is missing.
int folder_open(const char *folder);

// Makes room, writes the file under a new name, and syncs it. INVENTORY may be empty or out of
// date. *DESCRIPTION gets the interface's type File.
int folder_save(const struct snapshots_config *config, struct inventory *inventory,
                const struct folder_file *file, json_object **description, struct error *error);

// An array of such descriptions, oldest first.
int folder_list(const char *folder, json_object **list, struct error *error);

// A description without the path. HEADER may be NULL.
json_object *folder_describe(json_object *header, uint64_t size_bytes, bool is_automatic);
