#include "daemon/sources/waits/watch.h"

#include "daemon/sources/waits/entry.h"
#include "daemon/sources/waits/probe.h"

#define MAX_NEWS 16384
// A look takes about 1 us for each thread of the host, so on a crowded one it is made less often.
#define LOOK_INTERVAL_NS_PER_THREAD (200 * NS_PER_US)
#define MIN_LOOK_INTERVAL_NS (400 * NS_PER_MS)
#define MAX_LOOK_INTERVAL_NS (900 * NS_PER_MS)

struct reported {
    uint64_t tid;
    uint64_t start_ns;
    uint64_t duration_ns;
};

void watch_init(struct watch *watch, struct mailbox *main_mailbox) {
    *watch = (struct watch){main_mailbox, .lock = PTHREAD_MUTEX_INITIALIZER,
                            .lengths = TABLE_OF(uint64_t), .news = TABLE_OF(struct long_wait)};
    watch->reported[0] = watch->reported[1] = TABLE_KEYED(struct reported, duration_ns);
}

void watch_release(struct watch *watch) {
    table_release(&watch->lengths);
    table_release(&watch->news);
    table_release(&watch->reported[0]);
    table_release(&watch->reported[1]);
}

int watch_set(struct watch *watch, const uint64_t *lengths_ns, size_t count,
              long_wait_handler *handler, void *context) {
    CLEANUP(table_release) struct table lengths = TABLE_OF(uint64_t);
    uint64_t shortest_ns = 0;
    for (size_t i = 0; i < count; i++) {
        if (table_intern(&lengths, &lengths_ns[i]) < 0)
            return -ENOMEM;
        shortest_ns = i == 0 ? lengths_ns[i] : MIN(shortest_ns, lengths_ns[i]);
    }
    LOCKED(&watch->lock);
    struct table old = watch->lengths;
    watch->lengths = lengths;
    lengths = old;
    watch->since_ns = old.count == 0 ? now_ns() : watch->since_ns;
    watch->handler = handler;
    watch->context = context;
    watch->shortest_ns = shortest_ns;
    return 0;
}

static struct table take_news(struct watch *watch) {
    LOCKED(&watch->lock);
    struct table news = watch->news;
    watch->news = TABLE_OF(struct long_wait);
    return news;
}

static void deliver(struct task *task) {
    struct watch *watch = CONTAINER_OF(task, struct watch, task);
    CLEANUP(table_release) struct table news = take_news(watch);
    for (uint32_t row = 0; row < news.count && watch->shortest_ns != 0; row++)
        watch->handler(watch->context, table_row(&news, row));
}

static uint64_t reported_ns(const struct watch *watch, const struct reported *key) {
    for (size_t age = 0; age < ARRAY_SIZE(watch->reported); age++) {
        int row = table_find(&watch->reported[age], key);
        if (row >= 0)
            return ((struct reported *)table_row(&watch->reported[age], (uint32_t)row))
                ->duration_ns;
    }
    return 0;
}

// A thread that was asleep before anyone watched is taken to be idle, unless it is on a lock.
static bool is_worrying(struct watch *watch, const struct probe_blocked *blocked) {
    LOCKED(&watch->lock);
    return !(blocked->flags & WAIT_ROUTINE) && blocked->kind != KIND_WORK &&
           (blocked->kind == KIND_STALL || blocked->start_ns >= watch->since_ns);
}

static void post(struct watch *watch, struct long_wait wait, uint64_t before_ns) {
    LOCKED(&watch->lock);
    for (uint32_t row = 0; row < watch->lengths.count && watch->news.count < MAX_NEWS; row++) {
        wait.length_ns = *(uint64_t *)table_row(&watch->lengths, row);
        if (before_ns < wait.length_ns && wait.length_ns <= wait.duration_ns &&
            table_append(&watch->news, &wait) == 0)
            mailbox_post(watch->main_mailbox, &watch->task, deliver);
    }
}

// Returns whether the wait is one to remember.
static bool consider(struct watch *watch, struct replay *replay,
                     const struct probe_blocked *blocked, uint64_t time_ns) {
    struct long_wait wait = {blocked->pid, blocked->tid,
                             .duration_ns = time_ns - MIN(time_ns, blocked->start_ns),
                             .is_ongoing = blocked->flags & WAIT_ONGOING};
    if (wait.duration_ns < watch->shortest_ns || !is_worrying(watch, blocked))
        return false;
    uint64_t before_ns = reported_ns(watch, &(struct reported){blocked->tid, blocked->start_ns});
    const struct thread *thread = replay_find_thread(replay, wait.pid, wait.tid, time_ns);
    if (thread) {
        memcpy(wait.comm, thread->comm, sizeof wait.comm);
        memcpy(wait.process, thread->process->comm, sizeof wait.process);
        if (thread->process->identity)
            memcpy(wait.unit, thread->process->identity->unit, sizeof wait.unit);
    }
    post(watch, wait, before_ns);
    return true;
}

void watch_ended(struct watch *watch, struct replay *replay, const struct arena *arena,
                 const struct queued_sample *sample) {
    if (watch->shortest_ns == 0)
        return;
    struct probe_wait wait = wait_of_sample(arena, sample);
    consider(watch, replay,
             &(struct probe_blocked){wait.start_ns, .pid = sample->pid, sample->tid,
                                     .flags = wait.flags, .kind = wait.kind},
             sample->time_ns);
}

void watch_blocked(struct watch *watch, struct replay *replay, const struct probe *probe) {
    CLEANUP(buffer_release) struct buffer list = {0};
    uint64_t time_ns = now_ns(), shortest_ns = watch->shortest_ns;
    if (shortest_ns == 0 || !probe || time_ns < watch->look_due_ns ||
        probe_ask(probe, PROBE_LIST_BLOCKED, &list) < 0)
        return;
    size_t count = list.size / sizeof(struct probe_blocked);
    watch->look_due_ns =
        time_ns + MAX(MIN(MAX(shortest_ns / 5, MIN_LOOK_INTERVAL_NS), MAX_LOOK_INTERVAL_NS),
                      count * LOOK_INTERVAL_NS_PER_THREAD);
    struct table reported = TABLE_KEYED(struct reported, duration_ns);
    struct probe_blocked *blocked = (void *)list.data;
    for (; count > 0; count--, blocked++) {
        blocked->flags |= WAIT_ONGOING;
        if (consider(watch, replay, blocked, time_ns))
            (void)table_intern(&reported, &(struct reported){blocked->tid, blocked->start_ns,
                                                             time_ns - blocked->start_ns});
    }
    table_release(&watch->reported[1]);
    watch->reported[1] = watch->reported[0];
    watch->reported[0] = reported;
}
