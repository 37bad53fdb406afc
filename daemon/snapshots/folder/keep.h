// The marks that protect snapshots from retention: NAME.profsnap is kept for as long as
// NAME.profsnap.keep exists. Background jobs may mark and delete at the same time. Neither waits
// for the other, and a snapshot that keep_set has marked with success is never deleted.
#pragma once

#include "core/base/error.h"

#define KEEP_SUFFIX ".keep"

// Sets or clears the mark. FILE is a name in the folder, or a path to a file there.
int keep_set(const char *folder, const char *file, bool is_kept, struct error *error);

// 0 if it has deleted the snapshot, -EBUSY if that is kept, or another -errno.
int keep_delete_unless_kept(int folder_fd, const char *name);
