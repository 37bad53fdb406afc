// Tells the main thread of unusual waits that pass given lengths, whether or not they have ended.
#pragma once

#include "core/base/table.h"
#include "daemon/base/mailbox.h"
#include "daemon/sources/waits/long_wait.h"
#include "daemon/sources/waits/probe.h"

#include <stdatomic.h>

struct queued_sample;
struct replay;

struct watch {
    struct mailbox *main_mailbox;
    atomic_uint_fast64_t shortest_ns; // 0: nothing is watched for.

    pthread_mutex_t lock; // For these, which both threads use.
    struct table lengths; // uint64_t
    uint64_t since_ns;
    long_wait_handler *handler;
    void *context;
    struct table news; // struct long_wait. The task is posted while there are any.
    struct task task;

    // The pipeline's: how long each wait was when it was last reported, as of the last two looks.
    struct table reported[2];
    uint64_t look_due_ns;
};

void watch_init(struct watch *watch, struct mailbox *main_mailbox);
void watch_release(struct watch *watch);

// For the main thread.
int watch_set(struct watch *watch, const uint64_t *lengths_ns, size_t count,
              long_wait_handler *handler, void *context);

// For the pipeline's thread: with each wait that has ended, and after each round.
void watch_ended(struct watch *watch, struct replay *replay, const struct queued_sample *sample,
                 struct probe_wait wait);
void watch_blocked(struct watch *watch, struct replay *replay, const struct probe *probe);
