// What is told of a snapshot that has been made. A plain value, for any thread.
#pragma once

#include "core/base/json.h"

struct snapshot_info {
    const char *path; // NULL if it was streamed.
    const char *reason;
    uint64_t size_bytes;
    int64_t time_ns; // Of its first trigger, in Unix time.
    bool is_automatic;
    bool is_kept;
};

// The reason, which stays HEADER's, and the time. HEADER may be NULL.
struct snapshot_info snapshot_info_of_header(json_object *header);

// With its texts, in one piece: free() it. NULL without memory.
struct snapshot_info *snapshot_info_copy(const struct snapshot_info *info);
