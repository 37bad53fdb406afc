// OnSnapshot=: a program for each saved snapshot, one at a time and in order. A background job
// starts it: posix_spawn waits while the child closes its copies of our descriptors, and closing a
// file on FUSE or NFS waits for that file's server.
#pragma once

#include "daemon/base/background.h"
#include "daemon/config/config.h"
#include "daemon/snapshots/info.h"

// One run of the program.
struct hook {
    char program[PATH_MAX];
    char path[PATH_MAX];
    char reason[4 * KIB]; // As a variable of the environment.
    uint64_t limit_ns;
    struct hook *prev, *next;
};

// The main thread's. While the program starts, the job's thread reads `current` and owns
// `spawned_pid`.
struct hooks {
    struct background *background;
    struct hook *queue;
    size_t queued_count;

    bool is_busy; // With `current`.
    struct hook current;
    struct background_job job;
    pid_t spawned_pid;
    pid_t pid; // 0 unless it has started and is not reaped yet.
    bool is_out_of_time;
    sd_event_source *child;
    sd_event_source *timer;

    uint64_t failed_count;
};

// HOOKS must be zeroed, and SIGCHLD blocked in every thread.
int hooks_start(struct hooks *hooks, struct background *background);
// Does nothing without OnSnapshot=. A failure is logged and counted.
void hooks_run(struct hooks *hooks, const struct snapshots_config *config,
               const struct snapshot_info *snapshot);
// Kills what is still running.
void hooks_release(struct hooks *hooks);
