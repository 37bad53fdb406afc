// The process table: every thread's name and every process's executable mappings, as of the moment
// that the replay of changes has reached. It reads no clock and no file. The pipeline's.
//
// All of it is charged to tenants. One that has no room loses its own threads' names and its own
// mappings, which are read from /proc again when it is sampled.
#pragma once

#include "daemon/recorder/tracking/space.h"

struct process {
    uint32_t pid;
    uint64_t serial; // Never reused. A new program is a new process.
    int references;
    struct tenant *tenant;
    int64_t charged_bytes; // With its threads.
    uint32_t live_threads;
    struct thread *threads;

    char comm[COMM_BYTES];
    char *executable;
    struct identity *identity;
    uint64_t identity_ns;
    uint64_t version;    // Changes with those three.
    uint64_t born_ns;    // Of its pid.
    uint64_t started_ns; // Of its program.
    uint64_t sampled_ns;

    struct space *space;
    uint64_t mappings_ns; // For a sample before this, `space` may be wrong.
    uint64_t complete_ns; // No loss of records that ended before this has touched `space`.
    uint64_t loss_end_ns; // Of the last loss of its own records of mappings.
    bool wants_scan;      // /proc knows more, though nothing here is wrong.
    bool is_gone;         // From /proc, though the replay has not reached its exit.
    uint64_t scanned_ns;  // When its last scan began, or 0.
    uint64_t next_scan_ns;

    struct jit_state *jit; // Or NULL.
    UT_hash_handle hh;
};

struct thread {
    uint32_t tid;
    struct process *process;
    char comm[COMM_BYTES];
    uint64_t version;  // Never reused. Changes with the name.
    uint64_t ended_ns; // It is kept a little longer, for the samples of its last moments.
    struct thread *prev, *next;
    struct thread *ended_prev, *ended_next;
    UT_hash_handle hh;
};

// A process with JIT code, for as long as its map may still appear.
struct jit_state {
    struct process *process;
    int folder_fd; // A handle for its /tmp, or -1.
    struct tenant *folder_tenant;
    uint32_t namespace_pid; // Or 0.
    struct blame blame;
    struct jit_state *prev, *next;
};

struct processes {
    struct tenants *tenants;
    struct opener *opener;
    struct process *by_pid; // Oldest first.
    struct thread *by_tid;
    struct thread *ended; // Those not heard of for longest first.
    size_t ended_count;
    struct jit_state *jit;
    uint64_t serials;
    uint64_t gap_end_ns; // Of the last loss of everyone's records.
};

void processes_release(struct processes *table);

struct process *processes_find(const struct processes *table, uint32_t pid);
struct thread *processes_find_thread(const struct processes *table, uint32_t pid, uint32_t tid);

struct process_birth {
    uint32_t pid;
    const char *comm;
    struct tenant *tenant;
    uint64_t time_ns;
};

// Both replace whatever had that id. NULL if there is no memory, or the tenant has no room.
struct process *processes_add(struct processes *table, struct process_birth birth);
struct thread *processes_add_thread(struct processes *table, struct process *process, uint32_t tid,
                                    const char *comm);
void processes_rename_thread(struct processes *table, struct thread *thread, const char *comm);

// A thread that has ended already is kept for longer.
void processes_end_thread(struct processes *table, struct thread *thread, uint64_t time_ns);
void processes_end(struct processes *table, struct process *process, uint64_t time_ns);
void processes_remove(struct processes *table, struct process *process);
// Forgets threads that ended a while before TIME_NS.
void processes_reap(struct processes *table, uint64_t time_ns);

// NULL if memory runs out. The state keeps its process, even past its end, until it is forgotten.
struct jit_state *processes_track_jit(struct processes *table, struct process *process);
// Takes FD, if the state has no folder yet and the tenant has room for one.
void processes_keep_jit_folder(struct jit_state *jit, int *fd);
void processes_forget_jit(struct processes *table, struct jit_state *jit);

void process_unref(struct process *process);
// A living thread's id, or 0. The main thread may have exited.
uint32_t process_living_tid(const struct process *process);

// These three take what they are given, which may be NULL.
void process_set_executable(struct process *process, char *executable);
void processes_set_identity(struct processes *table, struct process *process,
                            struct identity *identity);
void process_set_space(struct process *process, struct space *space);

// Whether records of its mappings have been lost, so that `space` can't be trusted.
bool processes_is_in_doubt(const struct processes *table, const struct process *process);
// Frees its mappings, until a scan brings them back.
void process_drop_space(struct process *process);
