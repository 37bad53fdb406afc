#include "daemon/sources/waits/watch.h"

#include "core/format/chunk.h"
#include "daemon/recorder/harvest/queued_sample.h"
#include "daemon/recorder/tracking/replay.h"

#define MAX_NEWS 4096
// In one look. The rest wait for the next, so that a crowd can't push out a bystander's one wait.
#define MAX_NEWS_OF_SITE 64
#define MAX_NEWS_OF_TENANT 512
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
    *watch = (struct watch){.main_mailbox = main_mailbox,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .lengths = TABLE_OF(uint64_t),
                            .news = TABLE_OF(struct long_wait)};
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
    if (old.count == 0)
        watch->since_ns = now_ns();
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

static uint64_t reported_ns(const struct watch *watch, const struct probe_blocked *blocked) {
    struct reported key = {.tid = blocked->tid, .start_ns = blocked->start_ns};
    for (size_t age = 0; age < ARRAY_SIZE(watch->reported); age++) {
        int row = table_find(&watch->reported[age], &key);
        if (row >= 0)
            return ((struct reported *)table_row(&watch->reported[age], (uint32_t)row))
                ->duration_ns;
    }
    return 0;
}

static bool passes(uint64_t length_ns, uint64_t before_ns, uint64_t duration_ns) {
    return before_ns < length_ns && length_ns <= duration_ns;
}

// A thread that was asleep before anyone watched is taken to be idle, unless it is on a lock.
static bool is_news(struct watch *watch, const struct probe_blocked *blocked, uint64_t before_ns,
                    uint64_t duration_ns) {
    LOCKED(&watch->lock);
    if ((blocked->flags & WAIT_ROUTINE) || blocked->kind == KIND_WORK ||
        (blocked->kind != KIND_STALL && blocked->start_ns < watch->since_ns))
        return false;
    for (uint32_t row = 0; row < watch->lengths.count; row++)
        if (passes(*(uint64_t *)table_row(&watch->lengths, row), before_ns, duration_ns))
            return true;
    return false;
}

static void post(struct watch *watch, struct long_wait wait, uint64_t before_ns) {
    LOCKED(&watch->lock);
    for (uint32_t row = 0; row < watch->lengths.count && watch->news.count < MAX_NEWS; row++) {
        wait.length_ns = *(uint64_t *)table_row(&watch->lengths, row);
        if (!passes(wait.length_ns, before_ns, wait.duration_ns))
            continue;
        bool is_first = table_append(&watch->news, &wait) == 0;
        if (is_first)
            mailbox_post(watch->main_mailbox, &watch->task, deliver);
    }
}

static uint64_t duration_at(const struct probe_blocked *blocked, uint64_t time_ns) {
    return time_ns - MIN(time_ns, blocked->start_ns);
}

static void report(struct watch *watch, struct replay *replay, const struct probe_blocked *blocked,
                   uint64_t before_ns, uint64_t time_ns) {
    struct long_wait wait = {.pid = blocked->pid,
                             .tid = blocked->tid,
                             .uid = UINT32_MAX,
                             .duration_ns = duration_at(blocked, time_ns),
                             .is_ongoing = blocked->flags & WAIT_ONGOING};
    const struct thread *thread = replay_find_thread(replay, wait.pid, wait.tid, time_ns);
    const struct identity *identity = thread ? thread->process->identity : NULL;
    if (thread) {
        memcpy(wait.comm, thread->comm, sizeof wait.comm);
        memcpy(wait.process, thread->process->comm, sizeof wait.process);
    }
    if (identity) {
        wait.uid = identity->uid;
        memcpy(wait.unit, identity->unit, sizeof wait.unit);
        memcpy(wait.cgroup, identity->cgroup, strnlen(identity->cgroup, sizeof wait.cgroup - 1));
    }
    post(watch, wait, before_ns);
}

void watch_ended(struct watch *watch, struct replay *replay, const struct queued_sample *sample,
                 struct probe_wait wait) {
    if (watch->shortest_ns == 0)
        return;
    struct probe_blocked blocked = {.start_ns = wait.start_ns,
                                    .pid = sample->pid,
                                    .tid = sample->tid,
                                    .flags = wait.flags,
                                    .kind = wait.kind};
    uint64_t before_ns = reported_ns(watch, &blocked);
    if (is_news(watch, &blocked, before_ns, duration_at(&blocked, sample->time_ns)))
        report(watch, replay, &blocked, before_ns, sample->time_ns);
}

struct turns {
    uint64_t key; // A site or a tenant.
    uint64_t count;
};

static bool take_turn(struct table *turns, uint64_t key, uint64_t most) {
    int row = table_intern(turns, &(struct turns){.key = key});
    return row < 0 || ((struct turns *)table_row(turns, (uint32_t)row))->count++ < most;
}

static uint64_t look_interval_ns(uint64_t shortest_ns, size_t thread_count) {
    uint64_t wanted_ns = MIN(MAX(shortest_ns / 5, MIN_LOOK_INTERVAL_NS), MAX_LOOK_INTERVAL_NS);
    return MAX(wanted_ns, thread_count * LOOK_INTERVAL_NS_PER_THREAD);
}

void watch_blocked(struct watch *watch, struct replay *replay, const struct probe *probe) {
    CLEANUP(buffer_release) struct buffer list = {0};
    CLEANUP(table_release) struct table turns = TABLE_KEYED(struct turns, count);
    uint64_t time_ns = now_ns();
    uint64_t shortest_ns = watch->shortest_ns;
    if (shortest_ns == 0 || time_ns < watch->look_due_ns || probe_list_blocked(probe, &list) < 0)
        return;
    size_t count = list.size / sizeof(struct probe_blocked);
    watch->look_due_ns = time_ns + look_interval_ns(shortest_ns, count);
    struct table reported = TABLE_KEYED(struct reported, duration_ns);
    for (size_t i = 0; i < count; i++) {
        struct probe_blocked *blocked = (struct probe_blocked *)list.data + i;
        uint64_t duration_ns = duration_at(blocked, time_ns);
        if (duration_ns < shortest_ns)
            continue;
        struct reported entry = {.tid = blocked->tid,
                                 .start_ns = blocked->start_ns,
                                 .duration_ns = reported_ns(watch, blocked)};
        blocked->flags |= WAIT_ONGOING;
        if (is_news(watch, blocked, entry.duration_ns, duration_ns) &&
            take_turn(&turns, blocked->site, MAX_NEWS_OF_SITE) &&
            take_turn(&turns, blocked->tenant, MAX_NEWS_OF_TENANT)) {
            report(watch, replay, blocked, entry.duration_ns, time_ns);
            entry.duration_ns = duration_ns;
        }
        if (entry.duration_ns > 0)
            (void)table_intern(&reported, &entry);
    }
    table_release(&watch->reported[1]);
    watch->reported[1] = watch->reported[0];
    watch->reported[0] = reported;
}
