#include "daemon/base/mailbox.h"

#include <sys/eventfd.h>

// The largest frames hold a 64 KiB copy buffer.
#define THREAD_STACK_BYTES MIB

int mailbox_open(struct mailbox *mailbox) {
    *mailbox = MAILBOX_NONE;
    mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return mailbox->fd < 0 ? last_error() : 0;
}

void mailbox_release(struct mailbox *mailbox) {
    closep(&mailbox->fd);
}

static void enqueue(struct mailbox *mailbox, struct task *task) {
    LOCKED(&mailbox->lock);
    *(mailbox->first ? &mailbox->last->next : &mailbox->first) = task;
    mailbox->last = task;
}

void mailbox_post(struct mailbox *mailbox, struct task *task, void (*run)(struct task *task)) {
    *task = (struct task){.run = run};
    enqueue(mailbox, task);
    eventfd_write(mailbox->fd, 1);
}

static struct task *take_all(struct mailbox *mailbox) {
    LOCKED(&mailbox->lock);
    return TAKE(mailbox->first);
}

void mailbox_run(struct mailbox *mailbox) {
    eventfd_read(mailbox->fd, &(eventfd_t){0});
    for (struct task *task = take_all(mailbox), *next; task; task = next) {
        next = task->next;
        task->run(task);
    }
}

int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t started;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int r = pthread_create(&started, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    if (r != 0)
        return -r;
    pthread_setname_np(started, name);
    if (thread)
        *thread = started;
    else
        pthread_detach(started);
    return 0;
}

int milliseconds_until(uint64_t deadline_ns) {
    uint64_t now = now_ns();
    return deadline_ns <= now ? 0 : (int)MIN((deadline_ns - now - 1) / NS_PER_MS + 1, INT32_MAX);
}

int64_t wall_offset_ns(void) {
    // Being preempted between the two clocks would look like a step.
    for (int tries = 0;; tries++) {
        uint64_t before = now_ns(), wall = clock_ns(CLOCK_REALTIME), after = now_ns();
        if (after - before < 50 * NS_PER_US || tries == 8)
            return (int64_t)(wall - (before + (after - before) / 2));
    }
}
