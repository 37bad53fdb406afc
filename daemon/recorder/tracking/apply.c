#include "daemon/recorder/tracking/apply.h"

static void inherit(struct process *child, const struct process *parent) {
    if (parent->space)
        parent->space->references++;
    process_set_space(child, parent->space);
    child->mappings_ns = MAX(child->started_ns, parent->mappings_ns);
    child->wants_scan = parent->wants_scan;
    child->complete_ns = parent->complete_ns;
    child->loss_end_ns = parent->loss_end_ns;
    process_set_executable(child, parent->executable ? strdup(parent->executable) : NULL);
}

static void apply_fork(struct processes *table, const struct change *change) {
    const struct thread *creator =
        processes_find_thread(table, change->parent.pid, change->parent.tid);
    struct process *process = processes_find(table, change->pid);
    char comm[COMM_BYTES] = "";
    if (creator)
        memcpy(comm, creator->comm, sizeof comm);
    // What a scan has seen since is the better knowledge.
    if (process && process->live_threads > 0 && process->scanned_ns > change->time_ns &&
        processes_find_thread(table, change->pid, change->tid))
        return;
    if (change->tid != change->pid) {
        if (process && !processes_add_thread(table, process, change->tid, comm))
            process->wants_scan = true;
        return;
    }
    if (!creator) {
        if (process)
            processes_remove(table, process);
        return;
    }
    process = processes_add(table, (struct process_birth){.pid = change->pid,
                                                          .comm = comm,
                                                          .tenant = creator->process->tenant,
                                                          .time_ns = change->time_ns});
    const struct process *parent = processes_find(table, change->parent.pid);
    if (!process || !parent)
        return;
    inherit(process, parent);
    processes_set_identity(table, process, identity_copy(parent->identity));
}

// systemd names a child "(NAME)" until it has moved it into its unit.
static bool moves_its_children(const char *comm) {
    return comm[0] == '(' || after_prefix(comm, "runc") || after_prefix(comm, "crun") ||
           after_prefix(comm, "systemd") || streq(comm, "cgexec");
}

// In case the new program is gone before /proc is read: it is probably in its parent's cgroup.
// Nothing like that can be said of its user.
static struct identity *identity_after_exec(const struct process *old) {
    if (!old || moves_its_children(old->comm))
        return NULL;
    struct identity *identity = identity_copy(old->identity);
    if (identity)
        identity->uid = UINT32_MAX;
    return identity;
}

static void apply_exec(struct processes *table, const struct change *change) {
    const struct process *old = processes_find(table, change->pid);
    uint64_t born_ns = old ? old->born_ns : change->time_ns;
    // Its old mappings no longer matter, but a loss of records that goes on does.
    uint64_t loss_end_ns = old && old->loss_end_ns > change->time_ns ? old->loss_end_ns : 0;
    CLEANUP(freep) struct identity *identity = identity_after_exec(old);
    struct process_birth birth = {.pid = change->pid,
                                  .comm = change->comm,
                                  .tenant = tenants_guess(table->tenants, change->pid),
                                  .time_ns = change->time_ns};
    struct process *process = processes_add(table, birth);
    if (!process)
        return;
    process->mappings_ns = change->time_ns;
    process->born_ns = born_ns;
    process->loss_end_ns = loss_end_ns;
    processes_set_identity(table, process, TAKE(identity));
}

bool apply_would_remap(const struct processes *table, const struct change *change) {
    if (change->kind != CHANGE_MAP && change->kind != CHANGE_MOVE)
        return false;
    const struct process *process = processes_find(table, change->pid);
    const struct space *space = process ? process->space : NULL;
    bool is_held_by_samples = space && space->references > space->processes;
    return is_held_by_samples && space_would_replace(space, &change->range);
}

static int own_space(struct process *process) {
    struct space *space = NULL;
    if (!process->space)
        space = space_new(process->tenant);
    else if (process->space->processes == 1)
        return 0;
    else
        (void)space_copy(process->space, process->tenant, process->pid, &space);
    process_set_space(process, space);
    return space ? 0 : -ENOMEM;
}

static void apply_map(struct process *process, const struct change *change) {
    struct range range = change->range;
    const struct file *file = file_of_owner(range.owner);
    if (file)
        range.owner = (uintptr_t)file;
    // The kernel maps the executable first.
    if (file && !process->space && !process->executable && process->scanned_ns == 0 &&
        process->loss_end_ns == 0)
        process_set_executable(process, strdup(file->path));
    if (space_has(process->space, &range))
        return;
    bool replaces = space_would_replace(process->space, &range);
    // The record that put the scanned mapping there may be lost, so the scan has the last word.
    if (replaces && change->time_ns < process->scanned_ns) {
        process->mappings_ns = MAX(process->mappings_ns, process->scanned_ns);
        return;
    }
    if (own_space(process) < 0) {
        process_drop_space(process);
        return;
    }
    const struct range *old = ranges_find(&process->space->ranges, range.start);
    if (range.owner == OWNER_ANONYMOUS && old && file_of_owner(old->owner) && old->end >= range.end)
        range.owner = OWNER_REMAPPED;
    if (replaces)
        process->mappings_ns = MAX(process->mappings_ns, change->time_ns);
    // Most of a space that has outgrown its budget is usually long unmapped, as a scan will show.
    if (space_map(process->space, range, process->pid) < 0)
        process_drop_space(process);
}

static void apply_identity(struct processes *table, struct process *process,
                           struct change *change) {
    if (process->started_ns != change->time_ns || process->identity_ns > change->time_ns)
        return;
    processes_set_identity(table, process, TAKE(change->data));
    process->identity_ns = change->time_ns;
}

static void apply_jit_folder(struct processes *table, struct process *process,
                             struct change *change) {
    if (process->started_ns > change->time_ns)
        return;
    struct jit_state *jit = processes_track_jit(table, process);
    if (!jit)
        return;
    jit->namespace_pid = change->folder.namespace_pid;
    processes_keep_jit_folder(jit, &change->folder.fd);
}

static void apply_to_process(struct processes *table, struct process *process,
                             struct change *change) {
    struct thread *thread = processes_find_thread(table, change->pid, change->tid);
    switch (change->kind) {
    case CHANGE_MAP:
    case CHANGE_MOVE:
        if (process->live_threads > 0)
            apply_map(process, change);
        process->wants_scan |= change->kind == CHANGE_MOVE;
        break;
    case CHANGE_IDENTITY:
        apply_identity(table, process, change);
        break;
    case CHANGE_JIT_FOLDER:
        apply_jit_folder(table, process, change);
        break;
    case CHANGE_COMM:
        if (thread)
            processes_rename_thread(table, thread, change->comm);
        break;
    case CHANGE_EXIT:
        if (thread)
            processes_end_thread(table, thread, change->time_ns);
        processes_reap(table, change->time_ns);
        break;
    case CHANGE_THREADS_LOST:
        process->wants_scan = true;
        break;
    case CHANGE_MAPPINGS_LOST:
        process->loss_end_ns = MAX(process->loss_end_ns, change->end_ns);
        break;
    default:
        break;
    }
}

void apply_change(struct processes *table, struct change *change) {
    if (change->kind == CHANGE_FORK) {
        apply_fork(table, change);
    } else if (change->kind == CHANGE_EXEC) {
        apply_exec(table, change);
    } else if (change->kind == CHANGE_GAP) {
        table->gap_end_ns = MAX(table->gap_end_ns, change->end_ns);
    } else {
        struct process *process = processes_find(table, change->pid);
        if (process)
            apply_to_process(table, process, change);
    }
}
