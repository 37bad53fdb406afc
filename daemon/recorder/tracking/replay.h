// Moves the process table and the kernel's symbols forward in time, so that each sample meets those
// of its own moment, and rebuilds them from /proc after a gap.
#pragma once

#include "core/history/history.h"
#include "core/symbols/kernel.h"
#include "daemon/recorder/tracking/processes.h"

struct replay {
    int proc_fd;
    struct sideband *sideband;
    struct history *history;
    struct kernel *kernel;
    struct processes processes;
    // Resolves the samples that are waiting, before a change that would alter their meaning.
    void (*flush)(void *context);
    void *context;
    atomic_uint_fast64_t *deadline_ns; // Of a snapshot that is waiting, or UINT64_MAX.

    struct table changes; // From `applied` on, in order.
    uint32_t applied;
    struct table upcoming; // For each pid, what the changes will do to it.
    uint64_t scanned_ns;   // When the last full scan began.
    uint64_t next_scan_ns;
    struct table deferred; // Scans that are true only from when they were made, oldest first.
    uint32_t adopted;
};

void replay_init(struct replay *replay);
void replay_release(struct replay *replay);

// Reads all of /proc and the kernel's symbols.
void replay_seed(struct replay *replay);

// Fetches the changes that have been recorded so far.
void replay_fetch(struct replay *replay);
void replay_until(struct replay *replay, uint64_t time_ns);

// The thread that a sample belongs to, or NULL. It asks /proc about strangers and stale identities.
struct thread *replay_find_thread(struct replay *replay, uint32_t pid, uint32_t tid,
                                  uint64_t time_ns);

// Whether /proc/PID is still this process, running this program, as far as is known.
bool replay_is_current(const struct replay *replay, const struct process *process);

// When to stop waiting for a job that starts now.
uint64_t replay_job_deadline_ns(const struct replay *replay);
