// For BPF programs: the little that they need of the kernel's types. libbpf finds each member by
// name in the running kernel, so no kernel headers are needed and one object serves every version.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint8_t __u8;
typedef uint16_t __u16, __be16;
typedef uint32_t __u32, __be32, __wsum;
typedef uint64_t __u64;
typedef int32_t __s32;
typedef int64_t __s64;

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// From the stable interface in linux/bpf.h, which would pull in one architecture's headers.
enum {
    MAP_PERF_EVENT_ARRAY = 4,
    MAP_PERCPU_ARRAY = 6,
    MAP_LRU_HASH = 9,
    MAP_QUEUE = 22,
    MAP_TASK_STORAGE = 29,
    MAP_NO_PREALLOC = 1,
    UPDATE_IF_ABSENT = 1,
    STORAGE_CREATE = 1,
};
#define CURRENT_CPU 0xffffffffULL
#define RING_IS_PAUSED (-28) // ENOSPC. The ring counts that loss itself.

enum {
    STATE_RUNNING = 0,
    STATE_UNINTERRUPTIBLE = 2,
    STATE_NO_LOAD = 0x400, // With the one above: an idle kernel thread.
    FLAG_IO_WORKER = 0x10,
    FLAG_KERNEL_THREAD = 0x200000,
    VMA_EXECUTABLE = 4,
    POLICY_IDLE = 5,
    PRIORITY_OF_NICE_0 = 120,
    // In the preemption count: serving a soft interrupt, a hard one or an NMI.
    COUNT_IN_INTERRUPT = 0x7fff0100,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq {
    uint64_t clock;
    uint64_t clock_task; // The same without the time of interrupts and of the hypervisor.
};

struct cfs_rq {
    struct rq *rq;
};

struct sched_entity {
    uint64_t exec_start;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    uint64_t run_delay;
    uint64_t last_arrival;
    uint64_t last_queued;
};

struct file {
    struct inode *f_inode;
};

struct mm_struct {
    unsigned long start_stack;
    struct file *exe_file;
};

struct vm_area_struct {
    struct mm_struct *vm_mm;
    unsigned long vm_flags;
};

struct ma_state {
    unsigned long index;
    unsigned long last;
};

struct ns_common {
    unsigned inum;
};

struct pid_namespace {
    struct ns_common ns;
};

typedef struct {
    uint32_t val;
} kuid_t;

struct cred {
    kuid_t euid;
};

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self; // The first member, so `parent` points to a cgroup too.
    int level;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct thread_info {
    int preempt_count;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned __state;
    unsigned flags;
    int on_cpu;
    int wake_cpu;
    int static_prio;
    struct sched_entity se;
    unsigned policy;
    struct sched_info sched_info;
    struct mm_struct *mm;
    int exit_state;
    int pid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    const struct cred *cred;
    char comm[16];
    struct css_set *cgroups;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

// The scheduler's clock on the task's CPU. Reading it costs a fraction of a helper call.
static __always_inline struct rq *run_queue_of(const struct task_struct *task) {
    return task->se.cfs_rq->rq;
}

static __always_inline bool has_user_side(const struct task_struct *task) {
    return !(task->flags & (FLAG_KERNEL_THREAD | FLAG_IO_WORKER));
}

static __always_inline uint64_t saved_register(struct task_struct *task, uint8_t word) {
    uint64_t value = 0;
    bpf_probe_read_kernel(&value, sizeof value, (uint64_t *)bpf_task_pt_regs(task) + word);
    return value;
}

// The member's size depends on the version.
static __always_inline bool is_on_cpu(const struct task_struct *task) {
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

// Equal for all that run one executable. 0 in a kernel thread.
static __always_inline uint64_t program_of(const struct task_struct *task) {
    return (uint64_t)BPF_CORE_READ(task, mm, exe_file, f_inode);
}

// The task's id in the pid namespace with that inode number, or 0 if it is outside.
static __always_inline uint32_t id_in_namespace(const struct task_struct *task, uint32_t inode) {
    const int max_levels = 12;
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    unsigned last_level = BPF_CORE_READ(pid, level);
    const char *ids = (const char *)pid->numbers;
    for (int level = 0; level < max_levels && (unsigned)level <= last_level; level++) {
        const struct upid *id = (const void *)(ids + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(id, ns, ns.inum) == inode)
            return BPF_CORE_READ(id, nr);
    }
    return 0;
}
