// Tracking: knowing at every moment what each thread is called and what its addresses mean.
//
//   sideband (rings) -> intake (budgets) -> changes (a queue) -> replay -> processes
//
// The first three run on whichever thread reads the rings, mostly the opener. The last two are the
// pipeline's. This struct holds what they share. It is fixed once made, and each part has its lock.
#pragma once

#include "daemon/base/opener.h"
#include "daemon/recorder/tracking/changes.h"
#include "daemon/recorder/tracking/files.h"
#include "daemon/recorder/tracking/tenants.h"

#include <stdatomic.h>

struct tracking {
    int proc_fd; // Borrowed.
    clock_reader *now;
    struct opener *opener;
    struct tenants *tenants;
    struct files *files;
    struct changes *changes;
    // When the snapshot that is waiting stops waiting for detail, or UINT64_MAX.
    atomic_uint_fast64_t deadline_ns;
};

struct tracking_settings {
    int proc_fd;
    int nudge_fd; // As for files_new.
    struct opener_settings opener;
};

int tracking_init(struct tracking *tracking, struct tracking_settings settings);
// Returns false, and frees nothing, if the opener is stuck.
bool tracking_release(struct tracking *tracking);

// Submits the job and waits for it as long as is fair. Returns whether it is over. Either way, the
// caller drops it.
bool tracking_run(struct tracking *tracking, struct job *job);
uint64_t tracking_job_deadline_ns(const struct tracking *tracking);

// For a job: a process's identity, without its cgroup while cgroups are stuck. NULL if it is gone.
struct identity *tracking_read_identity(const struct tracking *tracking, uint32_t pid);
