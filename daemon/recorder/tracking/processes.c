#include "daemon/recorder/tracking/processes.h"

#include "core/format/chunk.h"
#include "daemon/recorder/tracking/space.h"

// A task can be sampled for a while after its exit record, as it frees its memory and files.
#define ENDED_THREAD_NS (3 * NS_PER_SEC)
#define MAX_THREADS (1U << 20)

struct process *processes_find(const struct processes *table, uint32_t pid) {
    struct process *process;
    HASH_FIND(hh, table->by_pid, &pid, sizeof pid, process);
    return process;
}

static struct thread *find_tid(const struct processes *table, uint32_t tid) {
    struct thread *thread;
    HASH_FIND(hh, table->by_tid, &tid, sizeof tid, thread);
    return thread;
}

struct thread *processes_find_thread(const struct processes *table, uint32_t pid, uint32_t tid) {
    struct thread *thread = find_tid(table, tid);
    return thread && thread->process->pid == pid ? thread : NULL;
}

// Takes a reference to SPACE.
static void set_space(struct process *process, struct space *space) {
    if (process->space)
        process->space->processes--;
    space_unref(process->space);
    process->space = space;
    if (space)
        space->processes++;
}

int process_set_ranges(struct processes *table, struct process *process, struct ranges *ranges) {
    set_space(process, space_new(table));
    if (!process->space)
        return -ENOMEM;
    process->space->ranges = *ranges;
    *ranges = (struct ranges){0};
    return 0;
}

void process_set_identity(struct process *process, struct identity *identity, uint64_t time_ns) {
    free(process->identity);
    process->identity = identity;
    process->identity_ns = time_ns;
    process->version++;
}

void process_unref(struct process *process) {
    if (!process || --process->references > 0)
        return;
    set_space(process, NULL);
    free(process->executable);
    free(process->identity);
    free(process);
}

void processes_end_thread(struct processes *table, struct thread *thread, uint64_t time_ns) {
    if (thread->ended_ns != 0)
        return;
    thread->ended_ns = time_ns;
    DL_APPEND2(table->ended, thread, ended_prev, ended_next);
    if (--thread->process->live_threads == 0)
        set_space(thread->process, NULL);
}

// A process is in the table for as long as it has threads.
static void remove_thread(struct processes *table, struct thread *thread) {
    struct process *process = thread->process;
    processes_end_thread(table, thread, 1);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list by now.
    DL_DELETE2(table->ended, thread, ended_prev, ended_next);
    DL_DELETE(process->threads, thread);
    HASH_DEL(table->by_tid, thread);
    free(thread);
    if (!process->threads) {
        HASH_DEL(table->by_pid, process);
        process_unref(process);
    }
}

static void remove_process(struct processes *table, struct process *process) {
    struct thread *thread, *next;
    DL_FOREACH_SAFE (process->threads, thread, next)
        remove_thread(table, thread);
}

struct jit_state *processes_track_jit(struct processes *table, struct process *process) {
    if (!process->jit && (process->jit = malloc(sizeof *process->jit))) {
        *process->jit = (struct jit_state){process, -1};
        process->references++;
        DL_APPEND(table->jit, process->jit);
    }
    return process->jit;
}

void processes_forget_jit(struct processes *table, struct jit_state *jit) {
    DL_DELETE(table->jit, jit);
    opener_close(table->opener, jit->folder_fd);
    jit->process->jit = NULL;
    process_unref(jit->process);
    free(jit);
}

void processes_release(struct processes *table) {
    struct jit_state *jit, *next_jit;
    DL_FOREACH_SAFE (table->jit, jit, next_jit)
        processes_forget_jit(table, jit);
    struct process *process, *next;
    HASH_ITER (hh, table->by_pid, process, next)
        remove_process(table, process);
    buffer_release(&table->dropped_spaces);
}

void processes_reap(struct processes *table, uint64_t time_ns) {
    struct thread *thread, *next;
    DL_FOREACH_SAFE2(table->ended, thread, next, ended_next) {
        if (thread->ended_ns + ENDED_THREAD_NS >= time_ns)
            break;
        remove_thread(table, thread);
    }
}

static void set_comm(struct thread *thread, const char *comm) {
    snprintf(thread->comm, sizeof thread->comm, "%s", comm);
    thread->chunk_serial = 0;
    if (thread->tid == thread->process->pid) {
        memcpy(thread->process->comm, thread->comm, sizeof thread->comm);
        thread->process->version++;
    }
}

struct thread *processes_add_thread(struct processes *table, struct process *process, uint32_t tid,
                                    const char *comm) {
    struct thread *thread = find_tid(table, tid);
    if (thread && thread->process == process && thread->ended_ns != 0) {
        DL_DELETE2(table->ended, thread, ended_prev, ended_next);
        thread->ended_ns = 0;
        process->live_threads++;
    } else if (!thread || thread->process != process) {
        struct thread *old = thread;
        if (HASH_COUNT(table->by_tid) >= MAX_THREADS || !(thread = calloc(1, sizeof *thread)))
            return NULL;
        *thread = (struct thread){.tid = tid, .process = process};
        if (old)
            remove_thread(table, old);
        HASH_ADD(hh, table->by_tid, tid, sizeof tid, thread);
        if (!HASH_WAS_ADDED(thread)) {
            free(thread);
            return NULL;
        }
        DL_APPEND(process->threads, thread);
        process->live_threads++;
    }
    set_comm(thread, comm);
    return thread;
}

struct process *processes_add(struct processes *table, uint32_t pid, const char *comm,
                              uint64_t time_ns) {
    struct process *process = processes_find(table, pid);
    if (process)
        remove_process(table, process);
    if (!(process = malloc(sizeof *process)))
        return NULL;
    *process = (struct process){.pid = pid,
                                .serial = ++table->serials,
                                .references = 1,
                                .born_ns = time_ns,
                                .started_ns = time_ns};
    HASH_ADD(hh, table->by_pid, pid, sizeof pid, process);
    if (HASH_WAS_ADDED(process) && processes_add_thread(table, process, pid, comm))
        return process;
    if (HASH_WAS_ADDED(process))
        HASH_DEL(table->by_pid, process);
    free(process);
    return NULL;
}

static int apply_fork(struct processes *table, const struct change *change) {
    const struct thread *creator =
        processes_find_thread(table, change->parent_pid, change->parent_tid);
    struct process *process = processes_find(table, change->pid);
    char comm[COMM_BYTES];
    snprintf(comm, sizeof comm, "%s", creator ? creator->comm : "");
    // What a scan has seen since is the better knowledge.
    if (process && process->live_threads > 0 && process->scanned_ns > change->time_ns &&
        processes_find_thread(table, change->pid, change->tid))
        return 0;
    if (change->tid != change->pid)
        return !process || processes_add_thread(table, process, change->tid, comm) ? 0 : -ENOMEM;
    if (!creator) {
        if (process)
            remove_process(table, process);
        return 0;
    }
    if (!(process = processes_add(table, change->pid, comm, change->time_ns)))
        return -ENOMEM;
    const struct process *parent = processes_find(table, change->parent_pid);
    if (!parent)
        return 0;
    if (parent->space)
        parent->space->references++;
    set_space(process, parent->space);
    process->mappings_ns = MAX(change->time_ns, parent->mappings_ns);
    process->executable = parent->executable ? strdup(parent->executable) : NULL;
    process->identity = identity_copy(parent->identity);

    return 0;
}

// In case the new program is gone before /proc is read: it is in its parent's cgroup, unless the
// parent is one that moves its children. Nothing like that can be said of its user.
static struct identity *identity_after_exec(const struct process *old) {
    if (!old || !old->identity || old->comm[0] == '(' || after_prefix(old->comm, "runc") ||
        after_prefix(old->comm, "crun") || after_prefix(old->comm, "systemd") ||
        streq(old->comm, "cgexec"))
        return NULL;
    struct identity *identity = identity_copy(old->identity);
    if (identity)
        identity->uid = CHUNK_UNKNOWN_UID;
    return identity;
}

// A new program is a new process to us.
static int apply_exec(struct processes *table, const struct change *change) {
    const struct process *old = processes_find(table, change->pid);
    uint64_t born_ns = old ? old->born_ns : change->time_ns;
    CLEANUP(freep) struct identity *identity = identity_after_exec(old);
    struct process *process = processes_add(table, change->pid, change->comm, change->time_ns);
    if (!process)
        return -ENOMEM;
    process->mappings_ns = change->time_ns;
    process->born_ns = born_ns;
    process->identity = TAKE(identity);
    return 0;
}

// JIT compilers make the same memory executable over and over.
static bool is_mapped_already(const struct space *space, const struct range *range) {
    const struct range *old = ranges_find(&space->ranges, range->start);
    if (!old || old->end < range->end)
        return false;
    if (range->owner == OWNER_ANONYMOUS)
        return old->owner == OWNER_ANONYMOUS || old->owner == OWNER_REMAPPED;
    return old->owner == range->owner && old->offset - old->start == range->offset - range->start;
}

// Whether some address of RANGE means something else now.
static bool would_replace(const struct space *space, const struct range *range) {
    for (uint64_t start = range->start; space && start < range->end;) {
        const struct range *old = ranges_find_overlap(&space->ranges, start, range->end);
        if (!old)
            return false;
        if (old->owner != OWNER_ANONYMOUS || range->owner != OWNER_ANONYMOUS)
            return !is_mapped_already(space, range);
        if (old->start > start &&
            would_replace(space, &(struct range){start, old->start, 0, range->owner}))
            return true;
        start = old->end;
    }
    return false;
}

bool processes_would_remap(const struct processes *table, const struct change *change) {
    const struct process *process =
        change->kind == CHANGE_MAP ? processes_find(table, change->pid) : NULL;
    return process && process->space && process->space->references > process->space->processes &&
           would_replace(process->space, &change->range);
}

static int apply_map(struct processes *table, struct process *process,
                     const struct change *change) {
    struct range range = change->range;
    const struct file *file = file_of_owner(range.owner);
    // The kernel maps the executable first.
    if (!process->space && !process->executable && process->scanned_ns == 0 && file) {
        process->executable = strdup(file->path);
        process->version++;
    }
    if (process->space && is_mapped_already(process->space, &range))
        return 0;
    // The record that put the scanned mapping there may be lost, so the scan must have the last
    // word.
    if (change->time_ns < process->scanned_ns && would_replace(process->space, &range)) {
        process->mappings_ns = MAX(process->mappings_ns, process->scanned_ns);
        return 0;
    }
    if (!process->space || process->space->processes > 1)
        set_space(process, process->space ? space_copy(process->space) : space_new(table));
    if (!process->space)
        return -ENOMEM;
    const struct range *old = ranges_find(&process->space->ranges, range.start);
    if (range.owner == OWNER_ANONYMOUS && old && file_of_owner(old->owner) && old->end >= range.end)
        range.owner = OWNER_REMAPPED;
    if (would_replace(process->space, &range))
        process->mappings_ns = MAX(process->mappings_ns, change->time_ns);
    return space_map(process->space, range);
}

int processes_apply(struct processes *table, struct change *change) {

    if (change->kind == CHANGE_FORK)
        return apply_fork(table, change);
    if (change->kind == CHANGE_EXEC)
        return apply_exec(table, change);
    struct process *process = processes_find(table, change->pid);
    struct thread *thread = processes_find_thread(table, change->pid, change->tid);
    if (change->kind == CHANGE_MAP && process && process->live_threads > 0)
        return apply_map(table, process, change);
    if (change->kind == CHANGE_IDENTITY && process && process->started_ns == change->time_ns &&
        process->identity_ns <= change->time_ns)
        process_set_identity(process, TAKE(change->data), change->time_ns);
    if (change->kind == CHANGE_JIT_FOLDER && process && process->started_ns <= change->time_ns &&
        processes_track_jit(table, process) && process->jit->folder_fd < 0) {
        process->jit->folder_fd = take_fd(&change->folder_fd);
        process->jit->namespace_pid = change->namespace_pid;
    }
    if (change->kind == CHANGE_COMM && thread)
        set_comm(thread, change->comm);
    if (change->kind == CHANGE_EXIT && thread)
        processes_end_thread(table, thread, change->time_ns);
    return 0;
}
