#include "daemon/recorder/tracking/replay.h"

#include "daemon/recorder/tracking/apply.h"
#include "daemon/recorder/tracking/scan.h"

// Nothing announces a change of user or cgroup.
#define IDENTITY_FRESH_NS (5 * NS_PER_SEC)
#define YOUNG_IDENTITY_FRESH_NS (200 * NS_PER_MS)
// One process's scans take at most this fraction of the time, so a huge one leaves its tenant's
// other processes their turn.
#define SCAN_DUTY_DIVISOR 100
#define FAILED_SCAN_PAUSE_NS (250 * NS_PER_MS)

struct upcoming {
    uint64_t pid;
    uint64_t first_exec_ns;
    uint64_t last_end_ns; // An exec, or the exit of the main thread.
};

void replay_init(struct replay *replay, struct tracking *tracking, struct kernel *kernel,
                 struct replay_listener listener) {
    *replay = (struct replay){
        .tracking = tracking,
        .kernel = kernel,
        .listener = listener,
        .processes = {.tenants = tracking->tenants, .opener = tracking->opener},
        .changes = TABLE_OF(struct change),
        .upcoming = TABLE_KEYED(struct upcoming, first_exec_ns),
        .deferred = TABLE_OF(struct scan *),
    };
}

static struct scan *next_deferred(const struct replay *replay) {
    if (replay->adopted == replay->deferred.count)
        return NULL;
    return *(struct scan **)table_row(&replay->deferred, replay->adopted);
}

void replay_release(struct replay *replay) {
    for (struct scan *scan; (scan = next_deferred(replay)); replay->adopted++)
        opener_drop(replay->tracking->opener, &scan->job);
    for (uint32_t i = replay->applied; i < replay->changes.count; i++)
        change_release(table_row(&replay->changes, i));
    table_release(&replay->deferred);
    table_release(&replay->changes);
    table_release(&replay->upcoming);
    processes_release(&replay->processes);
}

static int compare_changes(const void *left, const void *right) {
    const struct change *a = left, *b = right;
    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->order, b->order);
}

static void look_ahead(struct replay *replay, const struct change *change) {
    bool is_main_exit = change->kind == CHANGE_EXIT && change->pid == change->tid;
    if (change->kind != CHANGE_EXEC && !is_main_exit)
        return;
    int row = table_intern(&replay->upcoming,
                           &(struct upcoming){.pid = change->pid, .first_exec_ns = UINT64_MAX});
    if (row < 0)
        return;
    struct upcoming *upcoming = table_row(&replay->upcoming, (uint32_t)row);
    if (change->kind == CHANGE_EXEC)
        upcoming->first_exec_ns = MIN(upcoming->first_exec_ns, change->time_ns);
    upcoming->last_end_ns = change->time_ns;
}

void replay_fetch(struct replay *replay) {
    struct tracking *tracking = replay->tracking;
    struct table *changes = &replay->changes;
    changes->count -= replay->applied;
    if (changes->count > 0)
        memmove(changes->rows, table_row(changes, replay->applied),
                changes->count * sizeof(struct change));
    else
        table_release(changes);
    replay->applied = 0;
    opener_poll(tracking->opener);
    changes_take(tracking->changes, changes, tracking->now());
    if (changes->count > 0)
        qsort(changes->rows, changes->count, sizeof(struct change), compare_changes);
    table_release(&replay->upcoming);
    for (uint32_t i = 0; i < changes->count; i++)
        look_ahead(replay, table_row(changes, i));
}

static struct upcoming find_upcoming(const struct replay *replay, uint64_t pid) {
    int row = table_find(&replay->upcoming, &pid);
    if (row < 0)
        return (struct upcoming){.pid = pid, .first_exec_ns = UINT64_MAX};
    return *(struct upcoming *)table_row(&replay->upcoming, (uint32_t)row);
}

// Whether /proc/PID is still this process, running this program, as far as is known.
static bool is_current(const struct replay *replay, const struct process *process) {
    return find_upcoming(replay, process->pid).last_end_ns <= process->started_ns;
}

// A scan shows the program that ran when it was made. If an exec lies between now and then, the
// scan waits for its time, in case some of that program's records are lost. Takes the scan.
static void adopt(struct replay *replay, struct scan *scan) {
    struct upcoming upcoming = find_upcoming(replay, scan->pid);
    const struct process *process = processes_find(&replay->processes, scan->pid);
    bool is_past_execs = process && process->started_ns >= upcoming.last_end_ns;
    if (upcoming.first_exec_ns > scan->end_ns || is_past_execs ||
        (process && process->started_ns >= upcoming.first_exec_ns && scan_is_of(scan, process)))
        scan_adopt(scan, &replay->processes);
    else if (table_append(&replay->deferred, &scan) >= 0)
        return;
    opener_drop(replay->tracking->opener, &scan->job);
}

static void adopt_deferred(struct replay *replay, uint64_t time_ns) {
    for (struct scan *scan; (scan = next_deferred(replay)) && scan->start_ns <= time_ns;) {
        replay->adopted++;
        scan_adopt(scan, &replay->processes);
        opener_drop(replay->tracking->opener, &scan->job);
    }
    if (replay->adopted > 0 && !next_deferred(replay)) {
        table_release(&replay->deferred);
        replay->adopted = 0;
    }
}

void replay_seed(struct replay *replay, void (*meanwhile)(void *context), void *context) {
    struct tracking *tracking = replay->tracking;
    CLEANUP(buffer_release) struct buffer pids = {0};
    (void)procfs_list(tracking->proc_fd, 0, &pids);
    size_t count = pids.size / sizeof(uint32_t);
    CLEANUP(freep) struct scan **scans = calloc(count + 1, sizeof *scans);
    if (!scans)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        scans[i] = scan_new(tracking, ((uint32_t *)pids.data)[i]);
        if (scans[i])
            opener_submit(tracking->opener, &scans[i]->job);
    }
    meanwhile(context);
    for (size_t i = 0; i < count; i++) {
        if (!scans[i])
            continue;
        if (!opener_wait(tracking->opener, &scans[i]->job, tracking_job_deadline_ns(tracking)) ||
            scans[i]->outcome != SCAN_FOUND)
            opener_drop(tracking->opener, &TAKE(scans[i])->job);
    }
    replay_fetch(replay);
    for (size_t i = 0; i < count; i++)
        if (scans[i])
            adopt(replay, scans[i]);
}

static void apply(struct replay *replay, struct change change) {
    const struct replay_listener *listener = &replay->listener;
    if (change.kind == CHANGE_KERNEL_CODE || apply_would_remap(&replay->processes, &change))
        listener->on_remap(listener->context);
    if (change.kind == CHANGE_KERNEL_CODE) {
        uint64_t size = change.range.end - change.range.start;
        if (kernel_announce(replay->kernel, change.range.start, size, change.data) < 0)
            kernel_doubt(replay->kernel);
    } else if (change.kind == CHANGE_UNMAPPED) {
        file_of_owner(change.range.owner)->is_unmapped = true;
        replay->has_unmapped_files = true;
    } else {
        apply_change(&replay->processes, &change);
    }
    if (change.kind == CHANGE_GAP) {
        kernel_doubt(replay->kernel);
        listener->on_gap(listener->context, change.time_ns, change.end_ns);
    }
    change_release(&change);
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

// One that is gone can't be checked. If only a gap has put it in doubt, the lost records were
// almost surely another's, and it keeps those mappings that no loss is likely to have made wrong.
static void note_gone(struct replay *replay, struct process *process) {
    process->wants_scan = false;
    process->is_gone = true;
    if (!processes_is_in_doubt(&replay->processes, process))
        return;
    uint64_t time_ns = replay->tracking->now();
    struct space *lasting = NULL;
    if (process->space && process->loss_end_ns <= process->complete_ns)
        lasting = space_copy_lasting(process->space, process->executable, process->pid);
    process_set_space(process, lasting);
    process->complete_ns = time_ns;
}

static bool may_scan(struct replay *replay, const struct process *process, uint32_t pid) {
    struct tracking *tracking = replay->tracking;
    uint64_t time_ns = tracking->now();
    if (time_ns > tracking->deadline_ns || (process && time_ns < process->next_scan_ns))
        return false;
    struct tenant *tenant = process ? process->tenant : tenants_guess(tracking->tenants, pid);
    // A snapshot does not wait for a tenant that keeps needing scans.
    bool is_snapshot_waiting = tracking->deadline_ns != UINT64_MAX;
    struct claim claim = {.budget = BUDGET_SCANS, .pid = pid, .is_greedy = is_snapshot_waiting};
    return tenant_claim(tenant, claim);
}

bool replay_rescan(struct replay *replay, uint32_t pid) {
    struct tracking *tracking = replay->tracking;
    struct process *process = processes_find(&replay->processes, pid);
    struct scan *scan = may_scan(replay, process, pid) ? scan_new(tracking, pid) : NULL;
    if (!scan)
        return false;
    scan->job.is_urgent = true;
    bool is_over = tracking_run(tracking, &scan->job);
    if (process)
        process->next_scan_ns = tracking->now() + FAILED_SCAN_PAUSE_NS;
    if (!is_over || scan->outcome != SCAN_FOUND) {
        if (process && is_over && scan->outcome == SCAN_GONE)
            note_gone(replay, process);
        opener_drop(tracking->opener, &scan->job);
        return false;
    }
    uint64_t start_ns = scan->start_ns;
    uint64_t pause_ns = (uint64_t)scan->cost_ns * SCAN_DUTY_DIVISOR;
    // The estimate knows nothing of waiting for the process's locks, which holds up everyone.
    int64_t took_ns = (int64_t)(scan->end_ns - start_ns);
    tenant_charge(scan->tenant, BUDGET_SCANS, MAX(scan->cost_ns, took_ns));
    // It may have run another program just now.
    if (!scan_is_of(scan, process))
        replay_fetch(replay);
    adopt(replay, scan);
    process = processes_find(&replay->processes, pid);
    bool has_mappings = process && process->scanned_ns == start_ns;
    if (process)
        process->next_scan_ns = start_ns + MAX(pause_ns, has_mappings ? 0 : FAILED_SCAN_PAUSE_NS);
    return has_mappings;
}

// It is taken to have ended, so that it is forgotten again unless it goes on being sampled.
static struct thread *add_stranger(struct replay *replay, uint32_t pid, uint32_t tid,
                                   uint64_t time_ns) {
    struct processes *table = &replay->processes;
    struct process *process = processes_find(table, pid);
    if (!process) {
        struct process_birth birth = {.pid = pid,
                                      .comm = "",
                                      .tenant = tenants_guess(table->tenants, pid),
                                      .time_ns = time_ns};
        process = processes_add(table, birth);
        if (!process)
            return NULL;
        // If it is alive after all, another scan will find that out.
        process->wants_scan = find_upcoming(replay, pid).last_end_ns == 0;
        process->next_scan_ns = replay->tracking->now() + FAILED_SCAN_PAUSE_NS;
        processes_end(table, process, time_ns);
    }
    CLEANUP(buffer_release) struct buffer text = {0};
    char comm[COMM_BYTES] = "";
    if (tid != pid)
        procfs_read_comm(replay->tracking->proc_fd, pid, tid, comm, &text);
    struct thread *thread = processes_add_thread(table, process, tid, comm);
    if (thread)
        processes_end_thread(table, thread, time_ns);
    return thread;
}

struct identity_job {
    struct job job;
    struct tracking *tracking;
    uint32_t pid;
    struct identity *identity;
};

static void read_identity(struct job *job) {
    struct identity_job *reading = CONTAINER_OF(job, struct identity_job, job);
    reading->identity = identity_read(reading->tracking->proc_fd, reading->pid, true);
}

static void free_identity_job(struct job *job) {
    free(CONTAINER_OF(job, struct identity_job, job)->identity);
    free(job);
}

static void refresh_identity(struct replay *replay, struct process *process, uint64_t time_ns) {
    struct tracking *tracking = replay->tracking;
    process->identity_ns = time_ns;
    if (process->live_threads == 0 || !is_current(replay, process))
        return;
    struct identity_job *reading = malloc(sizeof *reading);
    if (!reading)
        return;
    *reading = (struct identity_job){.job = {.run = read_identity,
                                             .destroy = free_identity_job,
                                             .resource.kind = RESOURCE_CGROUPS,
                                             .is_urgent = true,
                                             .is_optional = true},
                                     .tracking = tracking,
                                     .pid = process->pid};
    if (tracking_run(tracking, &reading->job) && reading->identity) {
        processes_set_identity(&replay->processes, process, TAKE(reading->identity));
        tenant_adopt_pid(process->tenant, process->pid);
    }
    opener_drop(tracking->opener, &reading->job);
}

// A service drops its privileges or joins its cgroup soon after it starts, so what was read of a
// young process is trusted for less long.
static bool is_identity_stale(const struct process *process, uint64_t time_ns) {
    if (process->identity_ns == 0)
        return true;
    uint64_t age_ns = process->identity_ns - MIN(process->identity_ns, process->started_ns);
    uint64_t fresh_ns = MIN(YOUNG_IDENTITY_FRESH_NS + 3 * age_ns, IDENTITY_FRESH_NS);
    return time_ns > process->identity_ns + fresh_ns;
}

static bool needs_scan(const struct replay *replay, const struct process *process, uint32_t pid) {
    if (!process)
        return find_upcoming(replay, pid).last_end_ns == 0;
    bool is_in_doubt = processes_is_in_doubt(&replay->processes, process);
    return process->wants_scan || (is_in_doubt && process->live_threads > 0);
}

struct thread *replay_find_thread(struct replay *replay, uint32_t pid, uint32_t tid,
                                  uint64_t time_ns) {
    struct processes *table = &replay->processes;
    struct thread *thread = processes_find_thread(table, pid, tid);
    if (needs_scan(replay, thread ? thread->process : processes_find(table, pid), pid)) {
        replay_rescan(replay, pid);
        thread = processes_find_thread(table, pid, tid);
    }
    if (!thread)
        thread = add_stranger(replay, pid, tid, time_ns);
    if (!thread)
        return NULL;
    if (thread->ended_ns != 0)
        processes_end_thread(table, thread, MAX(time_ns, thread->ended_ns));
    struct process *process = thread->process;
    process->sampled_ns = time_ns;
    if (is_identity_stale(process, time_ns))
        refresh_identity(replay, process, time_ns);
    return thread;
}

struct space *replay_space_at(const struct replay *replay, const struct process *process,
                              uint64_t time_ns) {
    if (time_ns < process->mappings_ns || processes_is_in_doubt(&replay->processes, process))
        return NULL;
    return process->space;
}
