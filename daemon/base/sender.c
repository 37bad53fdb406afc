#include "daemon/base/sender.h"

#include "daemon/base/thread.h"

#define FLUSH_TIMEOUT_SECONDS 1

static void await_messages(struct sender *sender) {
    LOCKED(&sender->lock);
    sender->is_sending = false;
    pthread_cond_broadcast(&sender->changed);
    while (!sender->has_messages)
        pthread_cond_wait(&sender->changed, &sender->lock);
    sender->has_messages = false;
    sender->is_sending = true;
}

_Noreturn static void *send_for_ever(void *argument) {
    struct sender *sender = argument;
    for (;;) {
        await_messages(sender);
        sender->send_all();
    }
}

int sender_start(struct sender *sender, const char *thread_name) {
    return thread_start(NULL, thread_name, send_for_ever, sender);
}

void sender_wake(struct sender *sender) {
    sender->has_messages = true;
    pthread_cond_broadcast(&sender->changed);
}

void sender_flush(struct sender *sender) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += FLUSH_TIMEOUT_SECONDS;
    LOCKED(&sender->lock);
    while (sender->has_messages || sender->is_sending)
        if (pthread_cond_clockwait(&sender->changed, &sender->lock, CLOCK_MONOTONIC, &deadline))
            return;
}
