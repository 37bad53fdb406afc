// Which machine saved a snapshot, by its header. A host's name can change, so the header has an id
// of the machine, which reveals neither /etc/machine-id nor the firmware's UUID. All of this can
// block, so it is for background jobs.
#pragma once

#include "core/base/json.h"
#include "core/files/naming.h"

#include <systemd/sd-id128.h>

// An id that is not known is all zeros. Files of release 0.1.0 have no machine.
struct origin {
    sd_id128_t machine;
    sd_id128_t boot;
    char host[NAMING_HOST_BYTES]; // As in the name that profd gave the file. Empty if not known.
};

// What a snapshot would get here and now.
struct origin origin_here(void);

// Adds "saved_by" to HEADER.
int origin_put(const struct origin *origin, json_object *header);

// Of the snapshot NAME. The answer is remembered for that name, size and time, because a shared
// folder can hold a whole fleet's files.
struct origin origin_read(int folder_fd, const char *name, uint64_t size_bytes,
                          uint64_t modified_ns);

// The header of the snapshot NAME, or NULL if it has none.
json_object *origin_read_header(int folder_fd, const char *name);
