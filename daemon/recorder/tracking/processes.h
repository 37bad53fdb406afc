// The process table: every thread's name and every process's executable mappings, as of the moment
// that the replay of changes has reached. For the pipeline's thread.
#pragma once

#include "daemon/recorder/tracking/sideband.h"

// The executable mappings of one address space. A fork shares them until either side maps more.
struct space {
    uint64_t id;
    struct ranges ranges;
    int references;
    int processes;
    struct processes *table;
    uint64_t resolver_generation; // Of the resolver that has a copy.
    struct buffer unsent;         // Commands that would bring that copy up to date.
};

struct process {
    uint32_t pid;
    uint64_t serial;
    int references;
    uint32_t live_threads;
    struct thread *threads;
    char comm[COMM_BYTES];
    char *executable;
    struct space *space;
    struct identity *identity;
    uint64_t identity_ns;
    uint64_t version;      // Changes with the name, the executable and the identity.
    uint64_t born_ns;      // Of its pid.
    uint64_t started_ns;   // Of its program.
    uint64_t scanned_ns;   // If it came from /proc.
    uint64_t mappings_ns;  // For a sample before this, `space` may be wrong.
    struct jit_state *jit; // Or NULL.
    UT_hash_handle hh;
};

struct thread {
    uint32_t tid;
    struct process *process;
    char comm[COMM_BYTES];
    uint64_t ended_ns; // It is kept a little longer, for the samples of its last moments.
    // Its row in a chunk, valid while the chunk's serial and the process's version are the same.
    uint64_t chunk_serial;
    uint64_t process_version;
    uint32_t chunk_row;
    struct thread *prev, *next;
    struct thread *ended_prev, *ended_next;
    UT_hash_handle hh;
};

// A process with JIT code, for as long as its map may still appear.
struct jit_state {
    struct process *process;
    int folder_fd;          // Its /tmp, or -1.
    uint32_t namespace_pid; // Or 0.
    struct blame blame;
    struct jit_state *prev, *next;
};

struct processes {
    struct opener *opener;
    struct jit_state *jit;
    struct process *by_pid;
    struct thread *by_tid;
    struct thread *ended;
    uint64_t serials;
    uint64_t resolver_generation;
    struct buffer dropped_spaces; // Commands for the resolver.
};

void processes_release(struct processes *table);

struct process *processes_find(const struct processes *table, uint32_t pid);
struct thread *processes_find_thread(const struct processes *table, uint32_t pid, uint32_t tid);

// Both replace whatever had that id. NULL if memory runs out.
struct process *processes_add(struct processes *table, uint32_t pid, const char *comm,
                              uint64_t time_ns);
struct thread *processes_add_thread(struct processes *table, struct process *process, uint32_t tid,
                                    const char *comm);
void processes_end_thread(struct processes *table, struct thread *thread, uint64_t time_ns);

// Whether the change would alter what an address means to samples that hold its space.
bool processes_would_remap(const struct processes *table, const struct change *change);
// Takes what it needs out of CHANGE. On -ENOMEM the table has missed it.
int processes_apply(struct processes *table, struct change *change);
// Forgets threads that ended a while before TIME_NS.
void processes_reap(struct processes *table, uint64_t time_ns);

// NULL if memory runs out. The state keeps its process, even past its end, until it is forgotten.
struct jit_state *processes_track_jit(struct processes *table, struct process *process);
void processes_forget_jit(struct processes *table, struct jit_state *jit);

void process_unref(struct process *process);
void process_set_identity(struct process *process, struct identity *identity, uint64_t time_ns);
// Takes RANGES.
int process_set_ranges(struct processes *table, struct process *process, struct ranges *ranges);
