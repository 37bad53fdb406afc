// Who has run over which budget: as notes in the history, and as a short list for `status`.
// The pipeline writes it, and any thread may read the list.
#pragma once

#include "core/base/json.h"
#include "core/history/history.h"
#include "daemon/base/lock.h"
#include "daemon/recorder/tracking/processes.h"

#define OVERRUNS_MAX 32

struct overrun {
    const char *budget;
    uint64_t tenant_id;
    uint32_t uid; // UINT32_MAX if not known.
    char cgroup[TENANT_CGROUP_BYTES];
    char process[COMM_BYTES]; // The last one refused.
    uint64_t count;
    uint64_t last_ns;

    uint64_t unnoted_count;
    uint64_t unnoted_since_ns;
};

struct overrun_list {
    struct overrun entries[OVERRUNS_MAX]; // Newest first.
    size_t count;
};

struct overruns {
    pthread_mutex_t lock;
    struct overrun_list list;
    uint64_t collected_ns; // The pipeline's.
};

void overruns_init(struct overruns *overruns, uint64_t time_ns);

// Takes the tenants' refusals since the last call. Their notes wait a little to be merged, unless
// ALL are wanted now.
void overruns_collect(struct overruns *overruns, const struct processes *processes,
                      struct history *history, uint64_t time_ns, bool all);

void overruns_read(struct overruns *overruns, struct overrun_list *list);

// Adds its uid, cgroup and process to a JSON object.
void overrun_describe_tenant(const struct overrun *overrun, json_object **object);
