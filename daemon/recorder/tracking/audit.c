#include "daemon/recorder/tracking/audit.h"

#define INTERVAL_NS (4 * NS_PER_SEC)
#define IDLE_NS (10 * NS_PER_SEC)
#define WITNESSES_PER_JOB 128

// A mapping that should prove that a file is still in use.
struct witness {
    uint64_t owner; // Counted.
    uint64_t inode;
    uint64_t start;
    uint64_t end;
    uint32_t tid;
    struct resource resource;
};

struct check {
    struct job job;
    struct tracking *tracking;
    size_t count;
    struct witness witnesses[WITNESSES_PER_JOB];
};

static bool has_left(int proc_fd, const struct witness *witness) {
    struct file_key key;
    int r = locate_stat_mapping(proc_fd, witness->tid, witness->start, witness->end, &key);
    if (r == 0)
        return key.inode != witness->inode;
    // If the process has ended, a record will say so.
    return r == -ENOENT && procfs_has(proc_fd, witness->tid);
}

static void run_check(struct job *job) {
    struct check *check = CONTAINER_OF(job, struct check, job);
    struct tracking *tracking = check->tracking;
    for (size_t i = 0; i < check->count; i++) {
        struct witness *witness = &check->witnesses[i];
        if (!opener_enter(witness->resource) || !has_left(tracking->proc_fd, witness))
            continue;
        changes_add(tracking->changes, (struct change){.time_ns = tracking->now(),
                                                       .kind = CHANGE_UNMAPPED,
                                                       .range.owner = witness->owner});
        witness->owner = OWNER_UNKNOWN;
    }
}

static void free_check(struct job *job) {
    struct check *check = CONTAINER_OF(job, struct check, job);
    for (size_t i = 0; i < check->count; i++)
        files_count_owner(check->witnesses[i].owner, -1);
    free(check);
}

struct pass {
    struct tracking *tracking;
    uint64_t number;
    const struct process *process;
    struct check *check;
};

static void post_check(struct pass *pass) {
    if (pass->check)
        opener_post(pass->tracking->opener, &TAKE(pass->check)->job);
}

static struct witness *add_witness(struct pass *pass) {
    if (pass->check && pass->check->count == WITNESSES_PER_JOB)
        post_check(pass);
    if (!pass->check) {
        pass->check = malloc(sizeof *pass->check);
        if (!pass->check)
            return NULL;
        pass->check->job = (struct job){.run = run_check, .destroy = free_check};
        pass->check->tracking = pass->tracking;
        pass->check->count = 0;
    }
    return &pass->check->witnesses[pass->check->count++];
}

static void call_witness(void *context, const struct range *range) {
    struct pass *pass = context;
    struct file *file = file_of_owner(range->owner);
    if (!file || file->audit == pass->number)
        return;
    file->audit = pass->number;
    file->is_unmapped = false;
    uint64_t inode;
    struct witness *witness = files_may_pin(file, &inode) ? add_witness(pass) : NULL;
    if (!witness)
        return;
    *witness = (struct witness){.owner = (uintptr_t)file,
                                .inode = inode,
                                .start = range->start,
                                .end = range->end,
                                .tid = process_living_tid(pass->process),
                                .resource = {.kind = RESOURCE_PROCESS,
                                             .id = pass->process->pid,
                                             .owner = tenant_numbers(pass->process->tenant)}};
    files_count_owner(witness->owner, 1);
}

// Oldest first, so that a file's witness is the process likeliest to stay.
static void audit_processes(struct audit *audit, struct replay *replay, uint64_t time_ns) {
    struct processes *table = &replay->processes;
    struct pass pass = {.tracking = replay->tracking, .number = ++audit->number};
    struct process *process, *next;
    HASH_ITER (hh, table->by_pid, process, next) {
        if (process->live_threads == 0)
            continue;
        bool may_be_gone =
            process->is_gone || process->wants_scan || processes_is_in_doubt(table, process);
        if (may_be_gone && !procfs_has(replay->tracking->proc_fd, process->pid))
            processes_end(table, process, time_ns);
        if (process->space && MAX(process->sampled_ns, process->started_ns) + IDLE_NS < time_ns &&
            tenant_is_short(process->space->tenant, BUDGET_MEMORY))
            process_drop_space(process);
        // Forked processes share a space, and one of them speaks for it.
        if (!process->space || process->space->audit == pass.number)
            continue;
        process->space->audit = pass.number;
        pass.process = process;
        ranges_visit(&process->space->ranges, call_witness, &pass);
    }
    post_check(&pass);
}

static void look_for_unmapped(void *context, const struct range *range) {
    bool *has_unmapped = context;
    const struct file *file = file_of_owner(range->owner);
    *has_unmapped |= file && file->is_unmapped;
}

static bool has_unmapped_file(struct space *space, uint64_t number) {
    if (space->audit != number) {
        space->audit = number;
        space->has_unmapped_file = false;
        ranges_visit(&space->ranges, look_for_unmapped, &space->has_unmapped_file);
    }
    return space->has_unmapped_file;
}

// A process that can't be scanned now loses all its mappings until it can.
static void rescan_users(struct audit *audit, struct replay *replay) {
    struct processes *table = &replay->processes;
    CLEANUP(table_release) struct table pids = TABLE_OF(uint32_t);
    uint64_t number = ++audit->number;
    struct process *process, *next;
    HASH_ITER (hh, table->by_pid, process, next)
        if (process->space && has_unmapped_file(process->space, number))
            (void)table_append(&pids, &process->pid);
    for (uint32_t i = 0; i < pids.count; i++) {
        uint32_t pid = *(uint32_t *)table_row(&pids, i);
        if (replay->tracking->deadline_ns != UINT64_MAX)
            return;
        if (replay_rescan(replay, pid))
            continue;
        // One that has ended meanwhile needs its mappings for its last samples.
        process = processes_find(table, pid);
        if (process && procfs_has(replay->tracking->proc_fd, pid))
            process_drop_space(process);
    }
    replay->has_unmapped_files = false;
}

void audit_run(struct audit *audit, struct replay *replay, uint64_t time_ns) {
    if (replay->has_unmapped_files)
        rescan_users(audit, replay);
    if (time_ns < audit->due_ns)
        return;
    audit->due_ns = time_ns + INTERVAL_NS;
    audit_processes(audit, replay, time_ns);
}
