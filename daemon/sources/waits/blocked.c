#include "daemon/sources/waits/blocked.h"

#include "daemon/sources/waits/machine.h"

#include <sys/uio.h>

// Each thread adds about 15 us to the snapshot.
#define MAX_THREADS 1024
#define MAX_ALIKE 512
#define MAX_ALIKE_ROUTINE 32
// The opener refuses jobs for a device that is stuck. No real one has this bit.
#define PROCESS_DEVICE (UINT64_C(1) << 63)

struct candidate {
    struct probe_blocked blocked;
    uint32_t rank; // Among those at its site, longest first.
};

static bool is_routine(const struct candidate *candidate) {
    return candidate->blocked.flags & WAIT_ROUTINE;
}

static int compare_sites(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return COMPARE(a->blocked.site, b->blocked.site) ?:
           COMPARE(is_routine(a), is_routine(b))     ?:
           COMPARE(a->blocked.start_ns, b->blocked.start_ns);
}

// The sites take turns, so two deadlocked threads come before most of a pool of ten thousand.
static int compare_priorities(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return COMPARE(is_routine(a), is_routine(b))                                 ?:
           COMPARE(a->rank, b->rank)                                             ?:
           COMPARE(b->blocked.kind == KIND_STALL, a->blocked.kind == KIND_STALL) ?:
           COMPARE(b->blocked.start_ns, a->blocked.start_ns);
}

// Marks the threads to describe, and returns how many that leaves out.
static int64_t choose(const struct buffer *list, uint8_t *marks) {
    size_t count = list->size / sizeof(struct probe_blocked), kept = 0, marked = 0;
    CLEANUP(freep) struct candidate *all = calloc(count + 1, sizeof *all);
    if (!all)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        all[i].blocked = ((const struct probe_blocked *)list->data)[i];
    qsort(all, count, sizeof *all, compare_sites);
    for (size_t i = 1; i < count; i++)
        all[i].rank = all[i].blocked.site == all[i - 1].blocked.site ? all[i - 1].rank + 1 : 0;
    for (size_t i = 0; i < count; i++)
        if (all[i].rank < (is_routine(&all[i]) ? MAX_ALIKE_ROUTINE : MAX_ALIKE))
            all[kept++] = all[i];
    qsort(all, kept, sizeof *all, compare_priorities);
    memset(marks, 0, PROBE_MARKS);
    for (size_t i = 0; i < kept && marked < MAX_THREADS; i++) {
        uint8_t *mark = &marks[all[i].blocked.tid % PROBE_MARKS];
        marked += *mark == 0;
        *mark = *mark ?: probe_mark_of(all[i].blocked.tid);
    }
    return (int64_t)(count - marked);
}

// A read ends early at the first page that is not mapped.
static void read_stacks(struct job *job) {
    struct stack_reading *reading = CONTAINER_OF(job, struct stack_reading, job);
    for (size_t i = 0; i < reading->count; i++) {
        struct iovec to = {buffer_reserve(&reading->stacks, reading->most_bytes),
                           reading->most_bytes};
        struct iovec from = {(void *)(uintptr_t)reading->threads[i].sp, reading->most_bytes};
        ssize_t bytes = to.iov_base && from.iov_base
                            ? process_vm_readv((pid_t)reading->threads[i].tid, &to, 1, &from, 1, 0)
                            : 0;
        reading->threads[i].bytes = (uint32_t)MAX(bytes, 0);
        reading->stacks.size += reading->threads[i].bytes;
    }
}

static void free_reading(struct job *job) {
    struct stack_reading *reading = CONTAINER_OF(job, struct stack_reading, job);
    buffer_release(&reading->stacks);
    free(reading);
}

static int start_reading(struct survey *survey, const struct probe_details *details, size_t count,
                         size_t most_bytes) {
    struct stack_reading *reading = calloc(1, sizeof *reading + count * sizeof reading->threads[0]);
    if (!reading || table_append(&survey->readings, &reading) < 0) {
        free(reading);
        return -ENOMEM;
    }
    reading->job = (struct job){read_stacks, free_reading, PROCESS_DEVICE | details->blocked.pid,
                                .urgent = true};
    reading->most_bytes = most_bytes;
    reading->count = count;
    for (size_t i = 0; i < count; i++) {
        reading->threads[i].tid = details[i].blocked.tid;
        reading->threads[i].sp =
            details[i].has_registers ? machine_convert(details[i].registers).sp : 0;
    }
    opener_submit(survey->opener, &reading->job);
    return 0;
}

static int compare_processes(const void *left, const void *right) {
    const struct probe_details *a = left, *b = right;
    return COMPARE(a->blocked.pid, b->blocked.pid) ?: COMPARE(a->blocked.tid, b->blocked.tid);
}

static int start_readings(struct survey *survey, size_t most_bytes) {
    struct probe_details *details = survey_details(survey);
    size_t count = survey->details.size / sizeof *details;
    int r = 0;
    qsort(details, count, sizeof *details, compare_processes);
    for (size_t first = 0, end = 0; first < count && r == 0; first = end) {
        while (end < count && details[end].blocked.pid == details[first].blocked.pid)
            end++;
        r = start_reading(survey, details + first, end - first, most_bytes);
    }
    return r;
}

void survey_free(struct survey *survey) {
    if (!survey)
        return;
    for (uint32_t row = 0; row < survey->readings.count; row++)
        opener_drop(survey->opener, &survey_reading(survey, row)->job);
    table_release(&survey->readings);
    buffer_release(&survey->details);
    free(survey);
}

DEFINE_CLEANUP(struct survey, survey_free)

struct survey *survey_take(const struct waits *waits, struct opener *opener) {
    CLEANUP(buffer_release) struct buffer list = {0};
    CLEANUP(survey_freep) struct survey *survey = waits->probe ? malloc(sizeof *survey) : NULL;
    if (!survey)
        return NULL;
    *survey = (struct survey){opener, .readings = TABLE_OF(struct stack_reading *)};
    int64_t left_out = probe_ask(waits->probe, PROBE_LIST_BLOCKED, &list)
                           ?: choose(&list, probe_state(waits->probe)->marks);
    if (left_out < 0 || probe_ask(waits->probe, PROBE_DESCRIBE_MARKED, &survey->details) < 0)
        return NULL;
    survey->left_out = (uint64_t)left_out;
    survey->time_ns = now_ns();
    return start_readings(survey, waits->source->event.stack_bytes) < 0 ? NULL : TAKE(survey);
}

void survey_settle(struct survey *survey, const struct waits *waits, uint64_t deadline_ns) {
    const uint8_t *marks = probe_state(waits->probe)->marks;
    for (uint32_t row = 0; row < survey->readings.count; row++) {
        struct stack_reading *reading = survey_reading(survey, row);
        reading->is_done = opener_wait(survey->opener, &reading->job, deadline_ns);
        for (size_t i = 0; i < reading->count; i++) {
            uint32_t tid = reading->threads[i].tid;
            reading->threads[i].has_moved =
                __atomic_load_n(&marks[tid % PROBE_MARKS], __ATOMIC_ACQUIRE) != probe_mark_of(tid);
        }
    }
}
