// How the daemon's threads talk: one posts a task, and the mailbox's owner runs it.
#pragma once

#include "core/base/base.h"

#include <pthread.h>

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

// Holds the mutex to the end of the block.
#define LOCKED(mutex)                                                                              \
    CLEANUP(mutex_unlockp)                                                                         \
    __attribute__((unused)) pthread_mutex_t *locked_ = (pthread_mutex_lock(mutex), (mutex))

static inline void mutex_unlockp(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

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

// With THREAD NULL, the thread is detached.
int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument);

// A timeout for poll: the milliseconds from now to DEADLINE_NS, rounded up.
int milliseconds_until(uint64_t deadline_ns);

static inline uint64_t now_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

// What to add to now_ns() for Unix time.
int64_t wall_offset_ns(void);
