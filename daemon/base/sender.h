// A thread that sends messages to a reader who may have stopped reading, so that no other thread
// has to wait for that reader. Its user keeps the messages, under `lock`. It runs until the process
// ends, so a sender must be static.
#pragma once

#include "daemon/base/lock.h"

struct sender {
    // On the sender's thread: sends all that is waiting. It takes `lock` itself, and never holds it
    // while it sends.
    void (*send_all)(void);

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_messages;
    bool is_sending;
};

#define SENDER_OF(function)                                                                        \
    {                                                                                              \
        .send_all = (function), .lock = PTHREAD_MUTEX_INITIALIZER,                                 \
        .changed = PTHREAD_COND_INITIALIZER                                                        \
    }

int sender_start(struct sender *sender, const char *thread_name);

// Has `send_all` called soon. The caller holds `lock`.
void sender_wake(struct sender *sender);

// Waits until all is sent, but for a second at most.
void sender_flush(struct sender *sender);
