#include "client/view/analysis/waits.h"

// Only the innermost frames tell what a thread waits for.
#define TELLING_DEPTH 24

// In order of how surely a long wait there is trouble.
enum habit {
    HABIT_LOCKS,  // On something that should never take long.
    HABIT_BLOCKS, // On a peer that answers sooner or later.
    HABIT_EITHER, // Where threads idle as often as they stall.
    HABIT_IDLES,
};

// The first row that matches any of the innermost frames holds.
static const struct cause {
    const char *name;
    enum habit habit;
    const char *functions; // Patterns, separated by spaces.
} causes[] = {
    {"page fault", HABIT_LOCKS, "handle_mm_fault do_user_addr_fault do_page_fault"},
    {"file lock", HABIT_LOCKS, "*_sys_flock fcntl_setlk* locks_lock_inode_wait"},
    {"disk", HABIT_LOCKS,
     "io_schedule* *_sys_fsync *_sys_fdatasync jbd2_log_wait_commit balance_dirty_pages*"},
    {"condition", HABIT_IDLES,
     "*pthread_cond_*wait* runtime.notesleep runtime.notetsleep* PyThread_acquire_lock_timed "
     "*sem_*wait* *Condvar::wait* *::park*"},
    {"thread exit", HABIT_IDLES, "*pthread_*join*"},
    {"mutex", HABIT_LOCKS,
     "*pthread_mutex_*lock* *lll_lock_wait* *pthread_rwlock_* *::lock_contended"},
    {"kernel lock", HABIT_LOCKS, "__mutex_lock* rwsem_down_*"},
    {"timer", HABIT_IDLES, "do_nanosleep hrtimer_nanosleep"},
    {"poll", HABIT_IDLES,
     "ep_poll do_epoll_wait do_sys_poll do_select core_sys_select io_cqring_wait"},
    {"child", HABIT_IDLES, "do_wait kernel_wait4"},
    {"signal", HABIT_IDLES, "*sigtimedwait *sigsuspend *_sys_pause signalfd_read*"},
    {"stopped", HABIT_BLOCKS, "do_signal_stop ptrace_stop do_freezer_trap"},
    {"new client", HABIT_IDLES, "*_sys_accept* do_accept"},
    {"event", HABIT_IDLES, "n_tty_read inotify_read eventfd_read timerfd_read* devkmsg_read"},
    {"futex", HABIT_EITHER, "*futex_wait* do_futex"},
    {"pipe", HABIT_EITHER, "*pipe_read"},
    {"full pipe", HABIT_BLOCKS, "*pipe_write"},
    {"socket", HABIT_BLOCKS,
     "sock_* *_sys_recv* *_sys_send* *_sys_connect unix_stream_* tcp_*msg*"},
    {"kernel work", HABIT_IDLES, "kthread kthreadd"},
};

// A row of `causes`, or one past the last. KNOWN remembers each frame's, plus one.
static uint32_t find_cause(const struct catalog *catalog, uint32_t stack, struct table *known) {
    uint32_t best = ARRAY_SIZE(causes);
    for (int depth = 0; stack != 0 && depth < TELLING_DEPTH; depth++) {
        struct chunk_stack row = catalog_stacks(catalog)[stack];
        uint32_t *cause = table_reach(known, row.frame);
        if (*cause == 0)
            while (
                ++*cause <= ARRAY_SIZE(causes) &&
                !name_matches(causes[*cause - 1].functions, catalog_frame(catalog, row.frame).name))
                continue;
        best = MIN(best, *cause - 1);
        stack = row.parent;
    }
    return best;
}

const char *wait_cause(const struct wait *wait) {
    if ((wait->flags & WAIT_STATE_MASK) == WAIT_PREEMPTED)
        return "CPU";
    return wait->cause < ARRAY_SIZE(causes) ? causes[wait->cause].name : "";
}

uint32_t wait_stack(const struct catalog *catalog, uint32_t stack) {
    for (;;) {
        struct chunk_stack row = catalog_stacks(catalog)[stack];
        struct frame_view frame = catalog_frame(catalog, row.frame);
        if (row.parent == 0 || frame.kind != MODULE_KERNEL ||
            !name_matches("schedule __schedule bpf_* __bpf_* *trace_sched_* __traceiter_*",
                          frame.name))
            return stack;
        stack = row.parent;
    }
}

const char *wait_rank_name(uint32_t rank) {
    static const char *const names[] = {"stall", "one-off", "routine"};
    return names[rank];
}

static enum habit habit_of(const struct wait *wait) {
    uint32_t state = wait->flags & WAIT_STATE_MASK;
    if (state != WAIT_SLEEPING)
        return state == WAIT_UNINTERRUPTIBLE ? HABIT_LOCKS : HABIT_BLOCKS;
    return wait->cause < ARRAY_SIZE(causes) ? causes[wait->cause].habit : HABIT_BLOCKS;
}

static uint32_t rank_wait(const struct wait *wait, const struct source *source) {
    if (wait->flags & WAIT_ROUTINE)
        return WAIT_RANK_ROUTINE;
    enum habit habit = habit_of(wait);
    if ((wait->flags & WAIT_STATE_MASK) != WAIT_SLEEPING || habit == HABIT_LOCKS)
        return WAIT_RANK_STALL;
    // A thread that was not seen to run before it blocked is most likely waiting for work.
    bool from_before = wait->span.start_ns <= source->span.start_ns;
    return habit == HABIT_IDLES || from_before ? WAIT_RANK_ONE_OFF : WAIT_RANK_STALL;
}

static struct wait with_threads(struct wait wait, struct catalog *catalog,
                                const struct slice *slice, const struct chunk_sample *sample) {
    wait.thread = catalog_add_thread(catalog, slice, sample->thread);
    wait.waker = sample->peer ? catalog_add_thread(catalog, slice, sample->peer) : 0;
    return wait;
}

// Only a group's longest wait puts its threads in the catalog, since a fleet has millions.
static void add_to_group(struct waits *waits, struct wait wait, const struct slice *slice,
                         const struct chunk_sample *sample, struct table *members) {
    const struct chunk_thread *thread = slice_thread(slice, sample->thread);
    // Where a thread was when it lost its CPU is chance.
    bool preempted = (wait.flags & WAIT_STATE_MASK) == WAIT_PREEMPTED;
    // The sides of a deadlock may be in one function, and each is to be named.
    bool stuck = wait.flags & WAIT_ONGOING && habit_of(&wait) == HABIT_LOCKS;
    struct wait_group key = {
        catalog_add_string(&waits->catalog, slice, stuck ? thread->comm : thread_process(thread)),
        preempted ? 0 : wait.stack, wait.flags & WAIT_STATE_MASK, wait.rank,
        wait.flags & WAIT_ONGOING};
    uint32_t number = must(table_intern(&waits->groups, &key)), known = members->count;
    struct wait_group *group = table_row(&waits->groups, number);
    must(table_intern(members, &(uint64_t){(uint64_t)number << 32 | thread->tid}));
    group->threads += members->count - known;
    group->total_ns += wait.duration_ns;
    if (group->count++ == 0 || wait.duration_ns > group->longest.duration_ns)
        group->longest = with_threads(wait, &waits->catalog, slice, sample);
}

static int compare_waits(const void *left, const void *right) {
    const struct wait *a = left, *b = right;
    int by_habit = a->rank == WAIT_RANK_STALL ? COMPARE(habit_of(a), habit_of(b)) : 0;
    return COMPARE(a->rank, b->rank) ?: by_habit ?:
           COMPARE(b->duration_ns, a->duration_ns) ?:
           COMPARE(a->span.start_ns, b->span.start_ns);
}

static int compare_groups(const void *left, const void *right) {
    return compare_waits(&((const struct wait_group *)left)->longest,
                         &((const struct wait_group *)right)->longest);
}

struct waits waits_read(struct query *query, const struct filter *filter, bool list) {
    struct waits waits = {.catalog = catalog_make(DETAIL_FUNCTION),
                          .groups = TABLE_KEYED(struct wait_group, threads),
                          .list = TABLE_OF(struct wait)};
    CLEANUP(table_release) struct table known = TABLE_OF(uint32_t), members = TABLE_OF(uint64_t);
    const struct filter wanted = filter_for_kind(filter, STREAM_WAITS);
    uint32_t host = 0;
    EACH_SLICE (slice, query, &wanted) {
        if (slice->source->host != host)
            table_clear(&members);
        host = slice->source->host;
        EACH_SAMPLE (sample, slice) {
            struct wait wait = {.span = wait_span(sample),
                                .duration_ns = (uint64_t)duration_clamp(sample->value),
                                .stack = catalog_add_stack(&waits.catalog, slice, sample->stack),
                                .flags = sample->flags};
            wait.cause = find_cause(&waits.catalog, wait.stack, &known);
            wait.rank = rank_wait(&wait, slice->source);
            waits.counts[wait.rank]++;
            if (list) {
                wait = with_threads(wait, &waits.catalog, slice, sample);
                must(table_append(&waits.list, &wait));
            } else {
                add_to_group(&waits, wait, slice, sample, &members);
            }
        }
    }
    table_sort(&waits.groups, compare_groups);
    table_sort(&waits.list, compare_waits);
    return waits;
}

void waits_release(struct waits *waits) {
    catalog_release(&waits->catalog);
    table_release(&waits->groups);
    table_release(&waits->list);
}

static void set_thread(json_object **object, const struct catalog *catalog, uint32_t number) {
    const struct chunk_thread *thread = &catalog_thread(catalog, number)->who;
    json_set_int(object, "pid", thread->pid);
    json_set_int(object, "tid", thread->tid);
    json_set_text(object, "comm", catalog_string(catalog, thread->comm));
    json_set_text(object, "process", catalog_string(catalog, thread->process));
    json_set_text(object, "unit", catalog_string(catalog, thread->unit));
}

json_object *wait_json(const struct catalog *catalog, const struct wait *wait) {
    json_object *object = json_object_new_object();
    json_set_int(&object, "start_ns", wait->span.start_ns);
    json_set_int(&object, "duration_ns", (int64_t)wait->duration_ns);
    set_thread(&object, catalog, wait->thread);
    json_set_text(&object, "host",
                  catalog_string(catalog, catalog_thread(catalog, wait->thread)->host));
    json_set_text(&object, "state", wait_state_name(wait->flags));
    json_set_bool(&object, "ongoing", wait->flags & WAIT_ONGOING);
    json_set_bool(&object, "routine", wait->flags & WAIT_ROUTINE);
    json_set_text(&object, "rank", wait_rank_name(wait->rank));
    json_set_text(&object, "cause", wait_cause(wait));
    if (wait->waker) {
        json_object *waker = json_object_new_object();
        set_thread(&waker, catalog, wait->waker);
        json_set(&object, "waker", waker);
    } else {
        json_set_null(&object, "waker");
    }
    json_set(&object, "stack", catalog_stack_json(catalog, wait->stack));
    return object;
}
