#include "daemon/recorder/tracking/intake.h"

// What each costs from here to the end of its life, by measurement.
#define RECORD_COST_NS 1500
#define LOOKUP_COST_NS 25000
// More records in a second than a large program needs to start.
#define GREEDY_RECORDS 1000

struct lookup {
    struct job job;
    struct tracking *tracking;
    struct change change;
};

static void look_up_identity(struct job *job) {
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    struct tracking *tracking = lookup->tracking;
    struct identity *identity = tracking_read_identity(tracking, lookup->change.pid);
    if (!identity)
        return;
    // Its further records are on their way already.
    tenant_adopt_pid(tenants_find(tracking->tenants, identity), lookup->change.pid);
    lookup->change.data = identity;
    changes_add(tracking->changes, lookup->change);
}

static void look_up_jit_folder(struct job *job) {
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    struct change *change = &lookup->change;
    int proc_fd = lookup->tracking->proc_fd;
    change->folder.namespace_pid = procfs_namespace_pid(proc_fd, change->pid);
    change->folder.fd = locate_temporary_folder(proc_fd, change->tid);
    if (change->folder.fd >= 0)
        changes_add(lookup->tracking->changes, *change);
}

static void free_lookup(struct job *job) {
    free(job);
}

// It is only a head start, so a tenant that is short does without, and is not said to be refused.
static void start_lookup(struct tracking *tracking, struct tenant *tenant, enum change_kind kind,
                         const struct record_other *record) {
    if (tenant_is_short(tenant, BUDGET_RECORDS))
        return;
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return;
    tenant_charge(tenant, BUDGET_RECORDS, LOOKUP_COST_NS);
    *lookup = (struct lookup){
        .job = {.run = look_up_identity, .destroy = free_lookup, .is_urgent = true},
        .tracking = tracking,
        .change = {
            .time_ns = record->time_ns, .kind = kind, .pid = record->pid, .tid = record->tid}};
    if (kind == CHANGE_JIT_FOLDER) {
        lookup->job.run = look_up_jit_folder;
        lookup->job.resource = tenant_resource(tenant, RESOURCE_TMP);
    }
    opener_post(tracking->opener, &lookup->job);
}

static struct intake_process *count_record(struct intake *intake,
                                           const struct record_other *record) {
    struct intake_process *process = &intake->processes[record->pid % INTAKE_SLOTS];
    if (process->pid != record->pid)
        *process = (struct intake_process){.pid = record->pid};
    if (record->time_ns > process->since_ns + NS_PER_SEC) {
        process->since_ns = record->time_ns;
        process->records = 0;
    }
    process->records++;
    return process;
}

static struct change change_of(enum change_kind kind, const struct record_other *record) {
    return (struct change){
        .time_ns = record->time_ns, .kind = kind, .pid = record->pid, .tid = record->tid};
}

static struct range range_of(const struct record_other *record) {
    return (struct range){.start = record->address,
                          .end = record->address + record->length,
                          .offset = record->offset};
}

static struct claim claim_for(const struct intake_process *process, int64_t cost_ns) {
    return (struct claim){.budget = BUDGET_RECORDS,
                          .amount = cost_ns,
                          .pid = process->pid,
                          .is_greedy = process->records > GREEDY_RECORDS};
}

void intake_finish(struct intake *intake) {
    struct intake_flood flood = intake->flood;
    if (flood.count > 0)
        tenant_count_refusals(tenants_guess(intake->tracking->tenants, flood.pid), BUDGET_RECORDS,
                              flood.pid, flood.count);
    intake->flood = (struct intake_flood){0};
}

bool intake_skips(struct intake *intake, struct perf_event_header header, const void *body) {
    if (header.type != intake->flood.type || header.size < sizeof header + sizeof(uint32_t))
        return false;
    bool is_exec = header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC);
    // Both types of record begin with the pid.
    if (is_exec || *(const uint32_t *)body != intake->flood.pid)
        return false;
    intake->flood.count++;
    return true;
}

static void leave_out(struct intake *intake, struct change change) {
    enum change_kind kind = change.kind == CHANGE_MAP ? CHANGE_MAPPINGS_LOST : CHANGE_THREADS_LOST;
    changes_note_loss(intake->tracking->changes, kind, change.pid, change.time_ns);
    if (change.kind != CHANGE_MAP && change.kind != CHANGE_COMM)
        return;
    intake_finish(intake);
    intake->flood = (struct intake_flood){.type = change.kind == CHANGE_MAP ? PERF_RECORD_MMAP2
                                                                            : PERF_RECORD_COMM,
                                          .pid = change.pid};
}

static void take_mapping(struct intake *intake, const struct record_other *record) {
    struct tracking *tracking = intake->tracking;
    struct intake_process *process = count_record(intake, record);
    struct tenant *tenant = tenants_guess(tracking->tenants, record->pid);
    struct change change = change_of(CHANGE_MAP, record);
    change.range = range_of(record);
    struct file_use use = {.mapping = {.tid = record->tid,
                                       .start = change.range.start,
                                       .end = change.range.end,
                                       .key = {.device = record->device,
                                               .inode = record->inode,
                                               .generation = record->generation},
                                       .is_recorded = true,
                                       .path = record->name},
                           .tenant = tenant,
                           .pid = record->pid,
                           .is_greedy = process->records > GREEDY_RECORDS};
    // Each byte of the path is copied and hashed.
    int64_t cost_ns = RECORD_COST_NS + (int64_t)strlen(record->name);
    if (!tenant_claim(tenant, claim_for(process, cost_ns)) ||
        files_acquire(tracking->files, &use, &change.range.owner) < 0) {
        leave_out(intake, change);
        return;
    }
    if (change.range.owner == OWNER_ANONYMOUS && !process->has_jit_folder) {
        process->has_jit_folder = true;
        start_lookup(tracking, tenant, CHANGE_JIT_FOLDER, record);
    }
    changes_add(tracking->changes, change);
}

// A process's start, exec and end are never left out. Each costs the kernel far more than us.
static void take_task_change(struct intake *intake, const struct record_other *record,
                             struct change change) {
    struct tracking *tracking = intake->tracking;
    bool is_of_thread =
        change.kind == CHANGE_COMM || (change.kind != CHANGE_EXEC && change.pid != change.tid);
    bool is_new_process = change.kind == CHANGE_FORK && !is_of_thread;
    struct intake_process *process = count_record(intake, record);
    struct tenant *tenant =
        tenants_guess(tracking->tenants, is_new_process ? record->parent_pid : record->pid);
    if (is_of_thread && !tenant_claim(tenant, claim_for(process, RECORD_COST_NS))) {
        leave_out(intake, change);
        return;
    }
    if (is_new_process)
        tenant_adopt_pid(tenant, record->pid);
    if (is_new_process || change.kind == CHANGE_EXEC)
        process->has_jit_folder = false;
    if (change.kind == CHANGE_EXEC)
        start_lookup(tracking, tenant, CHANGE_IDENTITY, record);
    changes_add(tracking->changes, change);
}

static void take_kernel_code(struct intake *intake, const struct record_other *record) {
    struct change change = change_of(CHANGE_KERNEL_CODE, record);
    change.range = range_of(record);
    change.data = record->is_removal ? NULL : strdup(record->name);
    changes_add(intake->tracking->changes, change);
}

void intake_record(struct intake *intake, uint32_t type, const struct record_other *record) {
    if (type == PERF_RECORD_KSYMBOL) {
        take_kernel_code(intake, record);
        return;
    }
    // Tasks outside our pid namespace all have the id 0.
    if (record->pid == 0)
        return;
    if (type == PERF_RECORD_MMAP2) {
        take_mapping(intake, record);
    } else if (type == PERF_RECORD_COMM) {
        struct change change = change_of(record->is_exec ? CHANGE_EXEC : CHANGE_COMM, record);
        memcpy(change.comm, record->name, strnlen(record->name, sizeof change.comm - 1));
        take_task_change(intake, record, change);
    } else if (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) {
        struct change change =
            change_of(type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT, record);
        change.parent.pid = record->parent_pid;
        change.parent.tid = record->parent_tid;
        take_task_change(intake, record, change);
    }
}
