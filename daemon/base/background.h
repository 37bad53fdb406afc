// Work on the snapshot folder, which can hang with its mount. Each chore gets a thread of its own,
// and the main thread stops waiting for it after a time.
#pragma once

#include "core/base/error.h"
#include "daemon/base/mailbox.h"

#include <systemd/sd-event.h>

struct chores {
    sd_event *loop;
    struct mailbox *mailbox;
    size_t running;
    size_t awaited; // Those of them that have not been given up on.
};

// Part of a larger structure, which must hold all that `work` touches.
struct chore {
    int (*work)(struct chore *chore, struct error *error); // On its own thread.
    // On the main thread, exactly once. With a negative STATUS, `work` may still be running.
    void (*done)(struct chore *chore, int status, const struct error *error);
    void (*destroy)(struct chore *chore); // On the main thread, after both.

    struct chores *chores;
    struct task task;
    sd_event_source *timer;
    int status;
    struct error error;
};

void chore_start(struct chores *chores, struct chore *chore);
