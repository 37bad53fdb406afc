// Moves the process table and the kernel's symbols forward in time, so that each sample meets those
// of its own moment. What the changes don't tell, it asks /proc, through the opener.
// The pipeline's.
#pragma once

#include "core/symbols/kernel.h"
#include "daemon/recorder/tracking/processes.h"
#include "daemon/recorder/tracking/tracking.h"

struct replay_listener {
    // Comes before a change that would alter the meaning of samples that are not stored yet.
    void (*on_remap)(void *context);
    // Records of any process may be missing in that span.
    void (*on_gap)(void *context, uint64_t start_ns, uint64_t end_ns);
    void *context;
};

struct replay {
    struct tracking *tracking;
    struct kernel *kernel; // Borrowed.
    struct replay_listener listener;
    struct processes processes;
    bool has_unmapped_files; // Some file's is_unmapped has been set.

    struct table changes; // From `applied` on, in order.
    uint32_t applied;
    struct table upcoming; // For each pid, what those changes will do to it.
    struct table deferred; // Scans that are true only from when they were made, oldest first.
    uint32_t adopted;
};

void replay_init(struct replay *replay, struct tracking *tracking, struct kernel *kernel,
                 struct replay_listener listener);
void replay_release(struct replay *replay);

// Scans every process. MEANWHILE is called once, while the opener is at it.
void replay_seed(struct replay *replay, void (*meanwhile)(void *context), void *context);

// Fetches the changes that have been recorded so far.
void replay_fetch(struct replay *replay);
void replay_until(struct replay *replay, uint64_t time_ns);

// The thread that a sample belongs to, or NULL. Valid until the next call of any function here.
// It asks /proc about strangers, stale identities, and processes whose records were lost.
struct thread *replay_find_thread(struct replay *replay, uint32_t pid, uint32_t tid,
                                  uint64_t time_ns);

// The space for a sample of that process at that time, or NULL if there is none to trust.
struct space *replay_space_at(const struct replay *replay, const struct process *process,
                              uint64_t time_ns);

// Scans one process now, if its tenant can afford that. Returns whether its mappings were read.
bool replay_rescan(struct replay *replay, uint32_t pid);
