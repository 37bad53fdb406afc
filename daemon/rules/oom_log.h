// Reads OOM kills out of the records of /dev/kmsg. Process and cgroup names in them are strangers'
// text, which must not pass for the kernel's own words. Nothing here allocates or blocks.
#pragma once

#include "core/process/tenant_id.h"

// What earlier records have said of the next kill. Start with zeros.
struct oom_log {
    char cgroup[1024];
    uint32_t pid;            // The cgroup is that of this victim,
    uint64_t group_until_us; // and of any victim until then, if all in it are being killed.
};

struct oom_kill {
    bool is_of_host;         // Otherwise a cgroup has reached its limit,
    struct tenant_id tenant; // and this is whose.
    char name[64];
    uint32_t pid;
    uint64_t size_bytes;
};

// Returns whether RECORD tells of a kill.
bool oom_log_read(struct oom_log *log, const char *record, struct oom_kill *kill);
