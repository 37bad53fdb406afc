// The snapshot folder. All of this can block, so it is for chores.
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/base/json.h"

// Writes HEAD and then BODY under a new name made from WALL_NS, and syncs the file and the folder.
// Until then the file has a hidden name. The final path goes to PATH.
int folder_save(const char *folder, uint64_t wall_ns, const struct buffer *head,
                const struct buffer *body, char path[PATH_MAX], struct error *error);

// An array of the snapshots there, oldest first: path, size, time and reason.
int folder_list(const char *folder, json_object **list, struct error *error);
