// What the BPF programs and the daemon both know. Ids are those of the daemon's pid namespace.
#pragma once

#include "arch/saved_registers.h"

#define PROBE_REFUSAL_SLOTS 64
#define PROBE_CHAIN_DEPTH 64
#define PROBE_SYSCALLS 512
#define PROBE_MARKS 65536
#define PROBE_MARK_HAS_RUN 0x80

// The values of the same names in core/format/chunk.h.
enum {
    PROBE_SLEEPING = 0,
    PROBE_UNINTERRUPTIBLE = 1,
    PROBE_PREEMPTED = 2,
    PROBE_ROUTINE = 8,
};

// What a system call says of a wait in it. That decides how soon repeats become routine.
enum wait_kind {
    KIND_OTHER, // A read, say: an idle server and a stalled client look the same.
    KIND_STALL, // Never routine.
    KIND_TIMER, // Sleeps, polls and conditions.
    KIND_WORK,  // For a client, a child or a signal, however long that takes.
    KIND_FUTEX, // Only in the table of system calls: it depends on the arguments.
};

// Fixed before loading.
struct probe_settings {
    int64_t preempt_count_offset; // From a CPU's run queue. 0 if the count is in the task.
    uint32_t scale;               // Of the budgets, for large hosts.
    uint32_t has_doorbell;
    uint32_t pid_namespace; // The inode number of the daemon's.
    struct arch_saved_registers registers;
    uint8_t syscall_kinds[PROBE_SYSCALLS];
};

enum probe_omission {
    OMITTED_ROUTINE,
    OMITTED_OVER_BUDGET,
    OMITTED_FAILED,
    OMITTED_CAUSES
};

// How often a tenant's waits were refused. Tenants whose hashes collide share a slot.
struct probe_refusals {
    uint32_t count;
    uint32_t pid; // These two are of the last.
    uint32_t tid;
};

// Mapped by the daemon.
struct probe_state {
    uint64_t threshold_ns; // The daemon sets it.
    uint64_t omitted[OMITTED_CAUSES];
    // The programs set these two, and the daemon clears them.
    uint32_t has_storm;
    uint32_t has_new_threads; // Some thread has no record, so its waits go unseen.
    struct probe_refusals refusals[PROBE_REFUSAL_SLOTS];
    // The daemon marks the threads to describe, and on_switch flags each when it next runs.
    uint8_t marks[PROBE_MARKS];
};

// What marks a thread, in the slot of its id modulo the size. Ids have 22 bits.
static inline uint8_t probe_mark_of(uint32_t tid) {
    return (uint8_t)(tid / PROBE_MARKS + 1);
}

// The raw data of an ended wait's sample.
struct probe_wait {
    uint64_t start_ns;
    uint32_t waker_pid; // 0 if not known, or an interrupt.
    uint32_t waker_tid;
    uint16_t flags;
    uint16_t kind;
} __attribute__((packed, aligned(4)));

// A thread that has been off its CPU for the threshold or more.
struct probe_blocked {
    uint64_t start_ns;
    uint64_t site; // Equal for threads that wait at the same place in the same program.
    uint32_t pid;
    uint32_t tid;
    uint32_t tenant; // A hash of its user and cgroup.
    uint32_t cpu;
    uint16_t flags;
    uint16_t kind;
};

struct probe_details {
    struct probe_blocked blocked;
    uint32_t has_registers;
    int32_t chain_bytes;
    uint64_t registers[ARCH_MAX_SAVED_WORDS];
    uint64_t chain[PROBE_CHAIN_DEPTH];
};
