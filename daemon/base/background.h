// Work that can block for ever, as on a hung mount. Each job gets a thread of its own, and the main
// thread stops waiting for it at a deadline. Stuck threads are capped for each kind of work and
// each path, so a path that hangs holds up neither other work nor other paths.
#pragma once

#include "core/base/error.h"
#include "daemon/base/mailbox.h"

#include <systemd/sd-event.h>

// For work on the snapshot folder.
#define BACKGROUND_DISK_TIMEOUT_NS (20 * NS_PER_SEC)

struct background_job;

struct background_job_type {
    // On the job's own thread.
    int (*work)(struct background_job *job, struct error *error);
    // On the main thread, exactly once. With a negative STATUS, `work` may still be running.
    void (*done)(struct background_job *job, int status, const struct error *error);
    // On the main thread, after both. May be NULL.
    void (*release)(struct background_job *job);
    uint64_t timeout_ns; // 0: the job has no deadline, and is not waited for at exit.
    const char *remedy;  // Added to the message when the path hangs. May be NULL.
};

// The main thread's. It must outlive every job that is running.
struct background {
    sd_event *loop;
    struct mailbox *mailbox;
    struct background_job *running;
};

// Part of a larger structure, which must hold all that `work` touches. The job's thread owns
// `status` and `error`, and the main thread the rest.
struct background_job {
    const struct background_job_type *type;
    const char *path;
    struct background *background;
    struct task task;
    sd_event_source *timer;
    bool is_done; // `done` has been called.
    int status;
    struct error error;
    struct background_job *prev, *next;
};

// PATH is what the job may hang on, and must live as long as the job. If the job can't start, it is
// done and released before this returns.
void background_start(struct background *background, struct background_job *job,
                      const struct background_job_type *type, const char *path);

// Calls `done` now, with this error. The job must not be done yet.
void background_give_up(struct background_job *job, int status, const struct error *error);

// Whether any job with a deadline is not done yet.
bool background_is_awaited(const struct background *background);
