#include "daemon/recorder/tracking/processes.h"

// A task can be sampled for a while after its exit record, as it frees its memory and files.
#define ENDED_THREAD_NS (3 * NS_PER_SEC)
#define MAX_ENDED_THREADS 4096
#define GREEDY_THREADS 1024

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

uint32_t process_living_tid(const struct process *process) {
    const struct thread *thread;
    DL_FOREACH (process->threads, thread)
        if (thread->ended_ns == 0)
            return thread->tid;
    return 0;
}

static void charge(struct process *process, int64_t bytes) {
    process->charged_bytes += bytes;
    tenant_charge(process->tenant, BUDGET_MEMORY, bytes);
}

void process_set_space(struct process *process, struct space *space) {
    if (process->space)
        process->space->processes--;
    space_unref(process->space);
    process->space = space;
    if (space)
        space->processes++;
}

void process_drop_space(struct process *process) {
    process_set_space(process, NULL);
    process->loss_end_ns = MAX(process->loss_end_ns, process->complete_ns + 1);
}

bool processes_is_in_doubt(const struct processes *table, const struct process *process) {
    return MAX(table->gap_end_ns, process->loss_end_ns) > process->complete_ns;
}

static int64_t string_bytes(const char *text) {
    return text ? (int64_t)strlen(text) + 1 : 0;
}

void process_set_executable(struct process *process, char *executable) {
    charge(process, string_bytes(executable) - string_bytes(process->executable));
    free(process->executable);
    process->executable = executable;
    process->version++;
}

static void move_to_tenant(struct process *process, struct tenant *tenant) {
    if (tenant == process->tenant)
        return;
    tenant_charge(process->tenant, BUDGET_MEMORY, -process->charged_bytes);
    tenant_charge(tenant, BUDGET_MEMORY, process->charged_bytes);
    process->tenant = tenant;
    if (process->space && process->space->processes == 1)
        space_set_tenant(process->space, tenant);
}

static bool is_same_identity(const struct identity *a, const struct identity *b) {
    return a && b && a->uid == b->uid && streq(a->cgroup, b->cgroup);
}

void processes_set_identity(struct processes *table, struct process *process,
                            struct identity *identity) {
    if (is_same_identity(identity, process->identity)) {
        free(identity);
        return;
    }
    charge(process, (int64_t)identity_memory_bytes(identity) -
                        (int64_t)identity_memory_bytes(process->identity));
    free(process->identity);
    process->identity = identity;
    process->version++;
    if (identity && identity->uid != UINT32_MAX)
        move_to_tenant(process, tenants_find(table->tenants, identity));
}

void process_unref(struct process *process) {
    if (!process || --process->references > 0)
        return;
    process_set_space(process, NULL);
    charge(process, -process->charged_bytes);
    free(process->executable);
    free(process->identity);
    free(process);
}

static void unlist_ended(struct processes *table, struct thread *thread) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list.
    DL_DELETE2(table->ended, thread, ended_prev, ended_next);
    table->ended_count--;
}

void processes_end_thread(struct processes *table, struct thread *thread, uint64_t time_ns) {
    if (thread->ended_ns != 0)
        unlist_ended(table, thread);
    else if (--thread->process->live_threads == 0)
        process_set_space(thread->process, NULL);
    thread->ended_ns = MAX(time_ns, 1);
    DL_APPEND2(table->ended, thread, ended_prev, ended_next);
    table->ended_count++;
}

void processes_end(struct processes *table, struct process *process, uint64_t time_ns) {
    struct thread *thread;
    DL_FOREACH (process->threads, thread)
        if (thread->ended_ns == 0)
            processes_end_thread(table, thread, time_ns);
}

// A process is in the table for as long as it has threads.
static void remove_thread(struct processes *table, struct thread *thread) {
    struct process *process = thread->process;
    processes_end_thread(table, thread, 0);
    unlist_ended(table, thread);
    DL_DELETE(process->threads, thread);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that table.
    HASH_DEL(table->by_tid, thread);
    charge(process, -(int64_t)sizeof *thread);
    free(thread);
    if (!process->threads) {
        HASH_DEL(table->by_pid, process);
        process_unref(process);
    }
}

void processes_remove(struct processes *table, struct process *process) {
    struct thread *thread, *next;
    DL_FOREACH_SAFE (process->threads, thread, next)
        remove_thread(table, thread);
}

void processes_reap(struct processes *table, uint64_t time_ns) {
    struct thread *thread, *next;
    DL_FOREACH_SAFE2(table->ended, thread, next, ended_next) {
        if (table->ended_count <= MAX_ENDED_THREADS &&
            thread->ended_ns + ENDED_THREAD_NS >= time_ns)
            break;
        remove_thread(table, thread);
    }
}

struct jit_state *processes_track_jit(struct processes *table, struct process *process) {
    if (process->jit)
        return process->jit;
    process->jit = malloc(sizeof *process->jit);
    if (!process->jit)
        return NULL;
    *process->jit = (struct jit_state){.process = process, .folder_fd = -1};
    process->references++;
    charge(process, sizeof *process->jit);
    DL_APPEND(table->jit, process->jit);
    return process->jit;
}

void processes_keep_jit_folder(struct jit_state *jit, int *fd) {
    struct claim claim = {.budget = BUDGET_FILES, .amount = 1, .pid = jit->process->pid};
    if (*fd < 0 || jit->folder_fd >= 0 || !tenant_claim(jit->process->tenant, claim))
        return;
    jit->folder_fd = take_fd(fd);
    jit->folder_tenant = jit->process->tenant;
}

void processes_forget_jit(struct processes *table, struct jit_state *jit) {
    DL_DELETE(table->jit, jit);
    if (jit->folder_fd >= 0)
        tenant_charge(jit->folder_tenant, BUDGET_FILES, -1);
    // It may be the last hold on a mount, whose end can wait for a disk or a server.
    opener_close(table->opener, jit->folder_fd, (struct resource){.kind = RESOURCE_NONE});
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
        processes_remove(table, process);
}

void processes_rename_thread(struct processes *table, struct thread *thread, const char *comm) {
    if (thread->version != 0 && streq(thread->comm, comm))
        return;
    snprintf(thread->comm, sizeof thread->comm, "%s", comm);
    thread->version = ++table->serials;
    if (thread->tid == thread->process->pid) {
        memcpy(thread->process->comm, thread->comm, sizeof thread->comm);
        thread->process->version++;
    }
}

// OLD is another process's thread with the same id, or NULL.
static struct thread *new_thread(struct processes *table, struct process *process, uint32_t tid,
                                 struct thread *old) {
    if (old)
        remove_thread(table, old);
    struct claim claim = {.budget = BUDGET_MEMORY,
                          .amount = sizeof(struct thread),
                          .pid = process->pid,
                          .is_greedy = process->live_threads > GREEDY_THREADS};
    if (!tenant_claim(process->tenant, claim))
        return NULL;
    process->charged_bytes += claim.amount;
    struct thread *thread = malloc(sizeof *thread);
    if (thread) {
        *thread = (struct thread){.tid = tid, .process = process};
        HASH_ADD(hh, table->by_tid, tid, sizeof tid, thread);
    }
    if (!thread || !HASH_WAS_ADDED(thread)) {
        charge(process, -claim.amount);
        free(thread);
        return NULL;
    }
    DL_APPEND(process->threads, thread);
    process->live_threads++;
    return thread;
}

struct thread *processes_add_thread(struct processes *table, struct process *process, uint32_t tid,
                                    const char *comm) {
    struct thread *thread = find_tid(table, tid);
    if (!thread || thread->process != process) {
        thread = new_thread(table, process, tid, thread);
    } else if (thread->ended_ns != 0) {
        unlist_ended(table, thread);
        thread->ended_ns = 0;
        process->live_threads++;
    }
    if (thread)
        processes_rename_thread(table, thread, comm);
    return thread;
}

struct process *processes_add(struct processes *table, struct process_birth birth) {
    struct process *process = processes_find(table, birth.pid);
    if (process)
        processes_remove(table, process);
    process = malloc(sizeof *process);
    if (!process)
        return NULL;
    *process = (struct process){.pid = birth.pid,
                                .serial = ++table->serials,
                                .references = 1,
                                .tenant = birth.tenant,
                                .born_ns = birth.time_ns,
                                .started_ns = birth.time_ns,
                                .complete_ns = birth.time_ns};
    charge(process, sizeof *process);
    HASH_ADD(hh, table->by_pid, pid, sizeof birth.pid, process);
    if (HASH_WAS_ADDED(process) && processes_add_thread(table, process, birth.pid, birth.comm))
        return process;
    if (HASH_WAS_ADDED(process))
        HASH_DEL(table->by_pid, process);
    process_unref(process);
    return NULL;
}
