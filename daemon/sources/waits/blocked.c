#include "daemon/sources/waits/blocked.h"

#include "core/format/chunk.h"

// Each thread adds about 15 us to the snapshot.
#define MAX_THREADS 1024
#define MAX_ALIKE 512
#define MAX_ALIKE_ROUTINE 32
#define ROUTINE_TURNS 8 // A routine wait costs its tenant this many turns.
// For the stacks that are read at once. Usually all fit, and the rest are read as there is room.
#define FIRST_READING_BYTES (8 * MIB)

struct candidate {
    struct probe_blocked blocked;
    uint32_t rank; // Among those at its site, longest first.
    uint32_t turn; // Among those of its tenant.
};

static bool is_routine(const struct candidate *candidate) {
    return candidate->blocked.flags & WAIT_ROUTINE;
}

static int compare_sites(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    if (a->blocked.site != b->blocked.site)
        return COMPARE(a->blocked.site, b->blocked.site);
    if (is_routine(a) != is_routine(b))
        return COMPARE(is_routine(a), is_routine(b));
    return COMPARE(a->blocked.start_ns, b->blocked.start_ns);
}

// The sites take turns, so two deadlocked threads come before most of a pool of ten thousand.
static int compare_priorities(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    if (a->blocked.tenant != b->blocked.tenant)
        return COMPARE(a->blocked.tenant, b->blocked.tenant);
    if (is_routine(a) != is_routine(b))
        return COMPARE(is_routine(a), is_routine(b));
    if (a->rank != b->rank)
        return COMPARE(a->rank, b->rank);
    if ((a->blocked.kind == KIND_STALL) != (b->blocked.kind == KIND_STALL))
        return a->blocked.kind == KIND_STALL ? -1 : 1;
    return COMPARE(b->blocked.start_ns, a->blocked.start_ns);
}

static int compare_turns(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return COMPARE(a->turn, b->turn);
}

// Returns how many are left.
static size_t limit_alike(struct candidate *all, size_t count) {
    size_t kept = 0;
    qsort(all, count, sizeof *all, compare_sites);
    for (size_t i = 1; i < count; i++)
        if (all[i].blocked.site == all[i - 1].blocked.site)
            all[i].rank = all[i - 1].rank + 1;
    for (size_t i = 0; i < count; i++)
        if (all[i].rank < (is_routine(&all[i]) ? MAX_ALIKE_ROUTINE : MAX_ALIKE))
            all[kept++] = all[i];
    return kept;
}

// The tenants take turns too.
static void order_by_turn(struct candidate *all, size_t count) {
    qsort(all, count, sizeof *all, compare_priorities);
    for (size_t i = 0; i < count; i++) {
        bool is_first = i == 0 || all[i].blocked.tenant != all[i - 1].blocked.tenant;
        all[i].turn = (is_first ? 0 : all[i - 1].turn) + (is_routine(&all[i]) ? ROUTINE_TURNS : 1);
    }
    qsort(all, count, sizeof *all, compare_turns);
}

// Marks the threads to describe, and counts those that this leaves out.
static int choose(struct blocked_threads *threads) {
    CLEANUP(buffer_release) struct buffer list = {0};
    int r = probe_list_blocked(threads->probe, &list);
    if (r < 0)
        return r;
    size_t count = list.size / sizeof(struct probe_blocked);
    CLEANUP(freep) struct candidate *all = calloc(count + 1, sizeof *all);
    if (!all)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        all[i].blocked = ((const struct probe_blocked *)list.data)[i];
    size_t kept = limit_alike(all, count);
    if (kept > MAX_THREADS)
        order_by_turn(all, kept);
    uint8_t *marks = probe_state(threads->probe)->marks;
    size_t marked = 0;
    memset(marks, 0, PROBE_MARKS);
    for (size_t i = 0; i < kept && marked < MAX_THREADS; i++) {
        uint8_t *mark = &marks[all[i].blocked.tid % PROBE_MARKS];
        if (*mark != 0)
            continue;
        *mark = probe_mark_of(all[i].blocked.tid);
        marked++;
    }
    threads->left_out = count - marked;
    return 0;
}

static int compare_processes(const void *left, const void *right) {
    const struct probe_details *a = left, *b = right;
    if (a->blocked.pid != b->blocked.pid)
        return COMPARE(a->blocked.pid, b->blocked.pid);
    return COMPARE(a->blocked.tid, b->blocked.tid);
}

static int start_readings(struct blocked_threads *threads) {
    const struct probe_details *details = blocked_details(threads);
    size_t count = threads->details.size / sizeof *details;
    qsort(threads->details.data, count, sizeof *details, compare_processes);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && details[end].blocked.pid == details[first].blocked.pid)
            end++;
        int row = table_append(&threads->processes,
                               &(struct blocked_process){.first = first, .count = end - first});
        if (row < 0)
            return row;
        struct blocked_process *process = table_row(&threads->processes, (uint32_t)row);
        struct stack_request request = {.threads = details + first,
                                        .count = process->count,
                                        .stack_bytes = threads->stack_bytes,
                                        .total_bytes =
                                            FIRST_READING_BYTES / count * process->count};
        process->reading = stack_reading_start(threads->tracking, threads->probe, request);
    }
    return 0;
}

void blocked_threads_free(struct blocked_threads *threads) {
    if (!threads)
        return;
    for (uint32_t row = 0; row < threads->processes.count; row++) {
        struct blocked_process *process = table_row(&threads->processes, row);
        if (process->reading)
            opener_drop(threads->tracking->opener, &process->reading->job);
    }
    table_release(&threads->processes);
    buffer_release(&threads->details);
    free(threads);
}

DEFINE_CLEANUP(struct blocked_threads, blocked_threads_free)

struct blocked_threads *blocked_threads_list(struct tracking *tracking, const struct probe *probe,
                                             size_t stack_bytes) {
    CLEANUP(blocked_threads_freep) struct blocked_threads *threads = malloc(sizeof *threads);
    if (!threads)
        return NULL;
    *threads = (struct blocked_threads){.tracking = tracking,
                                        .probe = probe,
                                        .stack_bytes = stack_bytes,
                                        .processes = TABLE_OF(struct blocked_process)};
    if (choose(threads) < 0 || probe_describe_marked(probe, &threads->details) < 0)
        return NULL;
    threads->time_ns = now_ns();
    return start_readings(threads) < 0 ? NULL : TAKE(threads);
}
