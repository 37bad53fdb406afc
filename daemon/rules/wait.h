// Wait=: these rules have no sensor. The recorder tells of each unusual wait that passes one of
// their lengths. For the main thread.
#pragma once

#include "daemon/rules/rules.h"

struct rules_wait {
    uint32_t tid;
    uint32_t uid; // Or TENANT_NO_UID.
    const char *comm;
    const char *process;
    const char *unit;   // The outermost, or empty.
    const char *cgroup; // As for tenant_of.
    uint64_t duration_ns;
    uint64_t length_ns; // The one that it has passed.
    bool is_ongoing;
};

// The lengths to watch for. Returns how many.
size_t rules_wait_lengths(const struct rules *rules, uint64_t lengths_ns[RULES_MAX]);

void rules_wait_report(struct rules *rules, const struct rules_wait *wait);

// No waits will be reported, for this reason. Each Wait= rule says so.
void rules_wait_warn(struct rules *rules, const char *why);
