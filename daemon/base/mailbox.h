// How the daemon's threads talk: one posts a task, and the mailbox's owner runs it.
#pragma once

#include "daemon/base/clock.h"
#include "daemon/base/lock.h"
#include "daemon/base/thread.h"

// Part of a larger structure. Posting hands that over, and can't fail.
struct task {
    void (*run)(struct task *task);
    struct task *next;
};

struct mailbox {
    pthread_mutex_t lock;
    struct task *first;
    struct task *last;
    int fd; // Readable when there may be tasks.
};

#define MAILBOX_NONE ((struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1})

int mailbox_open(struct mailbox *mailbox);
void mailbox_release(struct mailbox *mailbox);
void mailbox_post(struct mailbox *mailbox, struct task *task, void (*run)(struct task *task));
// Runs the tasks that are there, in order.
void mailbox_run(struct mailbox *mailbox);
