#include "daemon/base/background.h"

#define PATIENCE_SECONDS 20
#define MAX_RUNNING 16

static void finish(struct task *task) {
    struct chore *chore = CONTAINER_OF(task, struct chore, task);
    chore->chores->running--;
    if (chore->timer) {
        chore->chores->awaited--;
        chore->timer = sd_event_source_disable_unref(chore->timer);
        chore->done(chore, chore->status, &chore->error);
    }
    chore->destroy(chore);
}

static void *work(void *argument) {
    struct chore *chore = argument;
    chore->status = chore->work(chore, &chore->error);
    mailbox_post(chore->chores->mailbox, &chore->task, finish);
    return NULL;
}

static void fail(struct chore *chore, int code) {
    struct error error;
    chore->timer = sd_event_source_disable_unref(chore->timer);
    if (code == -ETIMEDOUT)
        error_format(&error,
                     "the snapshot folder has not answered for %d s. Check its mount, or use "
                     "`profctl snapshot -o FILE`",
                     PATIENCE_SECONDS);
    else
        error_format(&error, "can't start work on the snapshot folder: %s. Check its mount",
                     strerror(-code));
    chore->done(chore, code, &error);
}

static int on_timeout(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *context) {
    struct chore *chore = context;
    chore->chores->awaited--;
    fail(chore, -ETIMEDOUT);
    return 0;
}

void chore_start(struct chores *chores, struct chore *chore) {
    chore->chores = chores;
    int r = chores->running == MAX_RUNNING
                ? -EBUSY
                : sd_event_add_time_relative(chores->loop, &chore->timer, CLOCK_MONOTONIC,
                                             PATIENCE_SECONDS * UINT64_C(1000000), 0, on_timeout,
                                             chore);
    if (r >= 0)
        r = thread_start(NULL, "profd-writer", work, chore);
    if (r >= 0) {
        chores->running++;
        chores->awaited++;
        return;
    }
    fail(chore, r);
    chore->destroy(chore);
}
