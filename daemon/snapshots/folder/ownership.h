// Which snapshots in a folder are this machine's, and so count toward MaxUse= and may be deleted.
// A file must have the name that profd gave it, and one of these must hold:
//
//   1. That name has the present host name.
//   2. Its header has this machine's id.
//   3. Its header has no id, and it is from a boot that is known to be ours: the present one, or
//      that of a file under 1 or 2.
//   4. Its header has no id, and it is older than a moment at which this machine is known to have
//      had that host name: by a file under 2 or 3, or because the daemon started with it.
//
// Without such evidence a file is left alone. Nothing here touches the disk, for any thread.
#pragma once

#include "daemon/snapshots/folder/origin.h"

struct ownership_file {
    uint64_t modified_ns;
    struct origin origin; // Needed only if some file has another host name than the present.
    char host[NAMING_HOST_BYTES]; // In its name. Empty if profd gives no such names.
    bool is_own;                  // The result.
};

// This machine had that host name at that Unix time.
struct ownership_name {
    char host[NAMING_HOST_BYTES];
    uint64_t wall_ns;
};

// Sets `is_own` in each of FILES. 0 or -ENOMEM.
int ownership_decide(struct ownership_file *files, size_t count, const struct origin *here,
                     const struct ownership_name *at_start);
