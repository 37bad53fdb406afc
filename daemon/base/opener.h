// The thread for everything that can hang on someone else's mount or process. When it does hang,
// another takes its place, and jobs for the same device fail at once until it is back.
// Between jobs it reads the side-band rings, so that a new file is opened without a second wake-up.
#pragma once

#include "daemon/base/mailbox.h"

#define OPENER_WAIT_NS NS_PER_SEC // How long anyone should wait for one job.

struct opener;

// Part of a larger structure, which must hold all that `run` touches: a job may outlive its caller.
struct job {
    void (*run)(struct job *job); // Not called if the job is refused.
    void (*destroy)(struct job *job);
    uint64_t device; // That it will touch, or 0.
    bool urgent;     // Goes ahead of those that are not.

    int references;
    bool done;
    struct job *prev;
    struct job *next;
};

// POLL is called before each job, and whenever a watched descriptor is ready.
int opener_new(void (*poll)(void *context), void *context, struct opener **opener);
// Returns false, and frees nothing, if a thread is still stuck: then what jobs use must stay too.
bool opener_free(struct opener *opener);

int opener_watch(struct opener *opener, int fd);

// Gives the job away.
void opener_post(struct opener *opener, struct job *job);
// Keeps a reference, for opener_wait and then opener_drop.
void opener_submit(struct opener *opener, struct job *job);
// Whether the job is over, so that its results may be read.
bool opener_wait(struct opener *opener, struct job *job, uint64_t deadline_ns);
void opener_drop(struct opener *opener, struct job *job);

// For a while, reads the rings as promptly as it can, whatever that costs.
void opener_alert(struct opener *opener);

// Replaces the thread if it is stuck.
void opener_check(struct opener *opener);
// Closing a file can hang too.
void opener_close(struct opener *opener, int fd);
