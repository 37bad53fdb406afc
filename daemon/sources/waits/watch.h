// Tells the main thread of unusual waits that pass given lengths, whether or not they have ended.
#pragma once

#include "core/base/table.h"
#include "core/process/procfs.h"
#include "daemon/base/mailbox.h"

#include <stdatomic.h>

struct probe;
struct queued_sample;
struct replay;
struct arena;

struct long_wait {
    uint32_t pid;
    uint32_t tid;
    char comm[COMM_BYTES];
    char process[COMM_BYTES];
    char unit[sizeof((struct identity){0}.unit)];
    uint64_t duration_ns;
    uint64_t length_ns; // The one that it has passed.
    bool is_ongoing;
};

typedef void long_wait_handler(void *context, const struct long_wait *wait);

struct watch {
    struct mailbox *main_mailbox;
    atomic_uint_fast64_t shortest_ns; // 0: nothing is watched for.

    pthread_mutex_t lock;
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
void watch_ended(struct watch *watch, struct replay *replay, const struct arena *arena,
                 const struct queued_sample *sample);
void watch_blocked(struct watch *watch, struct replay *replay, const struct probe *probe);
