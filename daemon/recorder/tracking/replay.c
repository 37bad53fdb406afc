#include "daemon/recorder/tracking/replay.h"

#include "daemon/base/log.h"
#include "daemon/recorder/tracking/scan.h"

#define IDENTITY_FRESH_NS (5 * NS_PER_SEC)
// However often a storm overflows the rings, scanning takes at most this fraction of the time.
#define SCAN_DUTY_DIVISOR 5
#define MAX_SCAN_PAUSE_NS NS_PER_SEC

struct upcoming {
    uint64_t pid;
    uint64_t first_exec_ns;
    uint64_t last_end_ns; // An exec, or the exit of the main thread.
};

void replay_init(struct replay *replay) {
    replay->changes = TABLE_OF(struct change);
    replay->upcoming = TABLE_KEYED(struct upcoming, first_exec_ns);
    replay->deferred = TABLE_OF(struct scan *);
    replay->processes.opener = sideband_opener(replay->sideband);
    replay->processes.resolver_generation = 1;
}

static struct scan *next_deferred(const struct replay *replay) {
    return replay->adopted < replay->deferred.count
               ? *(struct scan **)table_row(&replay->deferred, replay->adopted)
               : NULL;
}

static void drop_deferred(struct replay *replay) {
    for (struct scan *scan; (scan = next_deferred(replay)); replay->adopted++)
        opener_drop(replay->processes.opener, &scan->job);
    table_release(&replay->deferred);
    replay->adopted = 0;
}

void replay_release(struct replay *replay) {
    drop_deferred(replay);
    for (uint32_t i = replay->applied; i < replay->changes.count; i++)
        change_release(table_row(&replay->changes, i));
    table_release(&replay->changes);
    table_release(&replay->upcoming);
    processes_release(&replay->processes);
}

uint64_t replay_job_deadline_ns(const struct replay *replay) {
    return MIN(now_ns() + OPENER_WAIT_NS, *replay->deadline_ns);
}

static int compare_changes(const void *left, const void *right) {
    const struct change *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->order, b->order);
}

static void look_ahead(struct replay *replay, const struct change *change) {
    if (change->kind != CHANGE_EXEC && (change->kind != CHANGE_EXIT || change->pid != change->tid))
        return;
    int row = table_intern(&replay->upcoming, &(struct upcoming){change->pid, UINT64_MAX, 0});
    if (row < 0)
        return;
    struct upcoming *upcoming = table_row(&replay->upcoming, (uint32_t)row);
    if (change->kind == CHANGE_EXEC)
        upcoming->first_exec_ns = MIN(upcoming->first_exec_ns, change->time_ns);
    upcoming->last_end_ns = change->time_ns;
}

void replay_fetch(struct replay *replay) {
    struct table *changes = &replay->changes;
    changes->count -= replay->applied;
    if (changes->count > 0)
        memmove(changes->rows, table_row(changes, replay->applied),
                changes->count * sizeof(struct change));
    else
        table_release(changes);
    replay->applied = 0;
    sideband_take(replay->sideband, changes);
    if (changes->count > 0)
        qsort(changes->rows, changes->count, sizeof(struct change), compare_changes);
    table_release(&replay->upcoming);
    for (uint32_t i = 0; i < changes->count; i++)
        look_ahead(replay, table_row(changes, i));
}

static struct upcoming find_upcoming(const struct replay *replay, uint64_t pid) {
    int row = table_find(&replay->upcoming, &pid);
    return row < 0 ? (struct upcoming){pid, UINT64_MAX, 0}
                   : *(struct upcoming *)table_row(&replay->upcoming, (uint32_t)row);
}

bool replay_is_current(const struct replay *replay, const struct process *process) {
    return process->live_threads > 0 &&
           find_upcoming(replay, process->pid).last_end_ns <= process->started_ns;
}

// A scan shows the program that ran when it was made. If an exec lies between now and then, the
// scan waits for its time, in case some of that program's records are lost.
static void adopt(struct replay *replay, struct scan *scan) {
    struct opener *opener = replay->processes.opener;
    bool found = opener_wait(opener, &scan->job, 0) && scan->found;
    if (found && find_upcoming(replay, scan->pid).first_exec_ns > scan->end_ns)
        (void)scan_adopt(scan, &replay->processes);
    else if (found && table_append(&replay->deferred, &scan) >= 0)
        return;
    opener_drop(opener, &scan->job);
}

static void adopt_deferred(struct replay *replay, uint64_t time_ns) {
    for (struct scan *scan; (scan = next_deferred(replay)) && scan->start_ns <= time_ns;
         replay->adopted++) {
        (void)scan_adopt(scan, &replay->processes);
        opener_drop(replay->processes.opener, &scan->job);
    }
}

// Processes that a scan did not find keep their names, but their mappings can't be trusted.
static void end_missing(struct replay *replay, uint64_t time_ns) {
    struct process *process, *next;
    struct thread *thread;
    HASH_ITER (hh, replay->processes.by_pid, process, next)
        if (process->scanned_ns < replay->scanned_ns)
            DL_FOREACH (process->threads, thread)
                processes_end_thread(&replay->processes, thread, time_ns);
}

static void load_kernel_symbols(struct replay *replay) {
    int r = kernel_load(replay->kernel);
    if (r < 0)
        log_warning("kernel frames will have no names: /proc/kallsyms: %s. Run as root or with "
                    "CAP_SYSLOG, and keep kernel.kptr_restrict below 2",
                    strerror(-r));
}

static void scan_all(struct replay *replay, bool is_first) {
    CLEANUP(buffer_release) struct buffer pids = {0};
    replay->scanned_ns = now_ns();
    (void)procfs_list(replay->proc_fd, 0, &pids);
    size_t count = pids.size / sizeof(uint32_t);
    CLEANUP(freep) struct scan **scans = calloc(count + 1, sizeof *scans);
    if (!scans)
        count = 0;
    for (size_t i = 0; i < count; i++)
        scans[i] = scan_start(replay->sideband, replay->proc_fd, ((uint32_t *)pids.data)[i]);
    if (is_first)
        load_kernel_symbols(replay);
    else
        kernel_doubt(replay->kernel);
    for (size_t i = 0; i < count; i++)
        if (scans[i])
            opener_wait(sideband_opener(replay->sideband), &scans[i]->job,
                        replay_job_deadline_ns(replay));
    replay_fetch(replay);
    drop_deferred(replay);
    for (size_t i = 0; i < count; i++)
        if (scans[i])
            adopt(replay, scans[i]);
    end_missing(replay, now_ns());
}

void replay_seed(struct replay *replay) {
    scan_all(replay, true);
}

// The samples wait in their queue meanwhile, and then have the scan to go by.
static void mend_gap(struct replay *replay, uint64_t start_ns) {
    replay->flush(replay->context);
    while (now_ns() < replay->next_scan_ns && *replay->deadline_ns == UINT64_MAX)
        usleep(10000);
    scan_all(replay, false);
    uint64_t end_ns = now_ns();
    replay->next_scan_ns =
        end_ns + MIN((end_ns - replay->scanned_ns) * (SCAN_DUTY_DIVISOR - 1), MAX_SCAN_PAUSE_NS);
    (void)history_add_note(
        replay->history,
        (struct history_note){.kind = NOTE_LOSS,
                              .time_ns = start_ns,
                              .duration_ns = replay->scanned_ns - start_ns,
                              .key = "side-band",
                              .text = "process records were lost, and /proc was read again"});
}

static void apply(struct replay *replay, struct change change) {
    int r = 0;
    if (change.kind == CHANGE_KERNEL_CODE || processes_would_remap(&replay->processes, &change))
        replay->flush(replay->context);
    if (change.kind == CHANGE_KERNEL_CODE)
        r = kernel_announce(replay->kernel, change.range.start,
                            change.range.end - change.range.start, change.data);
    else if (change.kind != CHANGE_GAP)
        r = processes_apply(&replay->processes, &change);
    change_release(&change);
    uint64_t gap_end_ns = change.kind == CHANGE_GAP ? change.range.end : r < 0 ? change.time_ns : 0;
    if (gap_end_ns >= replay->scanned_ns)
        mend_gap(replay, change.time_ns);
}

void replay_until(struct replay *replay, uint64_t time_ns) {
    while (replay->applied < replay->changes.count) {
        const struct change *change = table_row(&replay->changes, replay->applied);
        if (change->time_ns > time_ns)
            break;
        adopt_deferred(replay, change->time_ns);
        replay->applied++;
        apply(replay, *change);
    }
    adopt_deferred(replay, time_ns);
}

// One that is gone already is remembered as nameless for a while, so it is asked about only once.
static struct thread *meet_stranger(struct replay *replay, uint32_t pid, uint32_t tid,
                                    uint64_t time_ns) {
    struct processes *table = &replay->processes;
    struct scan *scan = processes_find(table, pid) || find_upcoming(replay, pid).last_end_ns != 0
                            ? NULL
                            : scan_start(replay->sideband, replay->proc_fd, pid);
    if (scan) {
        opener_wait(sideband_opener(replay->sideband), &scan->job, replay_job_deadline_ns(replay));
        adopt(replay, scan);
    }
    struct thread *thread = processes_find_thread(table, pid, tid);
    if (thread)
        return thread;
    struct process *process = processes_find(table, pid);
    if (!process && (process = processes_add(table, pid, "", time_ns)))
        processes_end_thread(table, process->threads, time_ns);
    if (!process || !(thread = processes_add_thread(table, process, tid, "")))
        return NULL;
    CLEANUP(buffer_release) struct buffer comm = {0};
    if (procfs_read(replay->proc_fd, pid, tid, "comm", &comm) == 0 && tid != pid)
        snprintf(thread->comm, sizeof thread->comm, "%.*s", (int)comm.size - 1, (char *)comm.data);
    processes_end_thread(table, thread, time_ns);
    return thread;
}

struct thread *replay_find_thread(struct replay *replay, uint32_t pid, uint32_t tid,
                                  uint64_t time_ns) {
    struct thread *thread = processes_find_thread(&replay->processes, pid, tid)
                                ?: meet_stranger(replay, pid, tid, time_ns);
    struct process *process = thread ? thread->process : NULL;
    // Nothing announces a change of user or cgroup.
    if (process &&
        (process->identity_ns == 0 || time_ns > process->identity_ns + IDENTITY_FRESH_NS)) {
        struct identity *identity =
            replay_is_current(replay, process) ? identity_read(replay->proc_fd, pid) : NULL;
        if (identity)
            process_set_identity(process, identity, time_ns);
        process->identity_ns = time_ns;
    }
    return thread;
}
