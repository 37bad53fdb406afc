#include "daemon/base/mailbox.h"

#include <sys/eventfd.h>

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
    if (mailbox->first)
        mailbox->last->next = task;
    else
        mailbox->first = task;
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
