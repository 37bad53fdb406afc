// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds long waits. docs/internals/bpf.md explains the design.
//
// Each hook in the scheduler costs about 100 ns a switch even if it is empty, so on x86 only
// on_switch runs that often. It can't read the stack of the task that it is switching to. So it
// rings a doorbell, a perf event whose wake-up is an interrupt to this same CPU, which arrives as
// soon as that task enables interrupts, still inside the scheduler.
//
// The scheduler calls its hooks with its own locks held. An allocation there can wake kswapd, which
// takes the same locks, and the machine is dead. So only `add_thread` allocates, and no scheduler
// hook calls it.
#include "daemon/sources/waits/bpf/habits.h"

// Only the kernel calls the programs.
#pragma clang diagnostic ignored "-Wmissing-prototypes"

// More wake-ups than this on one CPU, and naming wakers costs over 0.2% of it.
#define STORM_WAKEUPS 4096
#define STORM_NS (SECOND / 5)

// The kernel offers its tracing helpers only under a licence that is compatible with its own.
char licence_name[] SEC("license") = "Dual MIT/GPL";

// Times named `clock` are the scheduler's. The first members are all that a short wait touches.
struct thread {
    uint64_t left_clock;
    uint64_t run_delay_ns;
    uint32_t state;
    bool is_pending; // `ended` awaits its stack.
    struct probe_wait ended;
    uint64_t woken_from_clock; // The left_clock that woken_clock and the waker belong to.
    uint64_t woken_clock;
    uint64_t known_clock; // The same for `known`, whose tid is 0 if the wait is not to be recorded.
    struct probe_blocked known;
};

struct wakeups {
    uint64_t count;
    uint64_t since_ns;
};

struct {
    __uint(type, MAP_TASK_STORAGE);
    __uint(map_flags, MAP_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

struct {
    __uint(type, MAP_PERF_EVENT_ARRAY);
    __type(key, int);
    __type(value, int);
} rings SEC(".maps"), doorbells SEC(".maps"), alarms SEC(".maps");

struct {
    __uint(type, MAP_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, int);
    __type(value, struct wakeups);
} wakeups SEC(".maps");

// The daemon's own, as `prepare` found them.
uint64_t our_program;
uint64_t our_level;       // Of its pid namespace.
uint64_t clock_offset_ns; // From the scheduler's clock to CLOCK_MONOTONIC.
struct probe_details details;

// 0 outside our pid namespace.
static __noinline uint32_t id_of(const struct task_struct *task) {
    if (our_level == 0)
        return BPF_CORE_READ(task, pid);
    return id_in_namespace(task, settings.pid_namespace);
}

// A stamp can be missed, and an older one must not be taken for it.
static __always_inline bool is_stamped(const struct thread *thread,
                                       const struct task_struct *task) {
    return thread->left_clock != 0 && thread->left_clock >= task->sched_info.last_arrival;
}

// A short sleep and then a long time in the run queue is a wait for the CPU.
static __always_inline uint32_t wait_state(const struct thread *thread,
                                           const struct task_struct *task, uint64_t clock) {
    uint64_t queued_clock = task->sched_info.last_queued;
    int64_t queued_ns = task->sched_info.run_delay - thread->run_delay_ns +
                        (queued_clock != 0 ? clock - queued_clock : 0);
    // Some kernels count a sleeper that they have moved as queued, so what was seen comes first.
    if (thread->woken_from_clock == thread->left_clock)
        queued_ns = clock - thread->woken_clock;
    else if (task->__state != STATE_RUNNING)
        queued_ns = 0;
    int64_t asleep_ns = clock - thread->left_clock - queued_ns;
    if (thread->state == STATE_RUNNING ||
        (asleep_ns < queued_ns && asleep_ns < (int64_t)state.threshold_ns))
        return PROBE_PREEMPTED;
    return (thread->state & (STATE_UNINTERRUPTIBLE | STATE_NO_LOAD)) == STATE_UNINTERRUPTIBLE
               ? PROBE_UNINTERRUPTIBLE
               : PROBE_SLEEPING;
}

// Kernel threads without work, and recorders between their rounds.
static __always_inline bool is_noise(const struct task_struct *task, uint32_t how) {
    return how == PROBE_SLEEPING && (!has_user_side(task) || program_of(task) == our_program);
}

// Works a wait out once. That makes later lists cheap, and gives every record of the wait the same
// start, although the two clocks drift apart.
static __always_inline struct probe_blocked know(struct thread *thread, struct task_struct *task,
                                                 uint64_t left_clock, uint64_t clock) {
    struct probe_blocked known = thread->known;
    uint32_t how = wait_state(thread, task, clock);
    bool is_same_wait = thread->known_clock == left_clock;
    if (is_same_wait && known.flags == how)
        return known;
    known = (struct probe_blocked){.start_ns =
                                       is_same_wait ? known.start_ns : left_clock + clock_offset_ns,
                                   .cpu = task->wake_cpu,
                                   .flags = how};
    if (!is_noise(task, how)) {
        struct place place = find_place(task, how);
        known.site = place.site;
        known.kind = place.kind;
        known.tenant = (uint32_t)(tenant_of(task) >> 32);
        known.pid = id_of(task->group_leader);
        known.tid = id_of(task);
    }
    thread->known = known;
    thread->known_clock = left_clock;
    return known;
}

static __noinline void end_wait(void *context, struct task_struct *task, uint64_t clock) {
    struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
    // It has run before, so it has waited since, and we don't know how.
    if (!thread && task->sched_info.last_arrival != 0 && has_user_side(task))
        omit(OMITTED_FAILED);
    if (!thread || !is_stamped(thread, task) ||
        (int64_t)(clock - thread->left_clock) < (int64_t)state.threshold_ns)
        return;
    uint64_t now_ns = bpf_ktime_get_ns();
    clock_offset_ns = now_ns - clock;
    struct probe_blocked known = know(thread, task, thread->left_clock, clock);
    uint32_t how = known.flags;
    bool is_routine;
    if (state.marks[known.tid % PROBE_MARKS] == probe_mark_of(known.tid))
        state.marks[known.tid % PROBE_MARKS] |= PROBE_MARK_HAS_RUN;
    if (known.tid == 0 || !judge(task, &known, clock - thread->left_clock, now_ns, &is_routine))
        return;
    thread->ended.start_ns = known.start_ns;
    thread->ended.flags = how | (is_routine ? PROBE_ROUTINE : 0);
    thread->ended.kind = known.kind;
    if (thread->woken_from_clock != thread->left_clock || how == PROBE_PREEMPTED)
        thread->ended.waker_pid = thread->ended.waker_tid = 0;
    if (settings.has_doorbell &&
        bpf_perf_event_output(context, &doorbells, CURRENT_CPU, &how, sizeof how) < 0)
        omit(OMITTED_FAILED);
    else
        thread->is_pending = true;
}

SEC("tp_btf/sched_switch")
int on_switch(uint64_t *arguments) {
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    uint64_t clock = run_queue_of(previous)->clock;
    struct thread *thread =
        previous->pid == 0 ? NULL : bpf_task_storage_get(&threads, previous, NULL, 0);
    if (!thread && previous->pid != 0 && previous->exit_state == 0)
        state.has_new_threads = true;
    if (thread) {
        thread->left_clock = clock;
        thread->run_delay_ns = previous->sched_info.run_delay;
        thread->state = (bool)arguments[0] ? STATE_RUNNING : previous->__state;
        if (thread->is_pending)
            omit(OMITTED_FAILED);
        thread->is_pending = false;
    }
    if (clock - next->sched_info.last_arrival >= state.threshold_ns && next->pid != 0)
        end_wait(arguments, next, clock);
    return 0;
}

static __always_inline struct thread *add_thread(struct task_struct *task) {
    if (!bpf_task_storage_get(&threads, task, NULL, STORAGE_CREATE))
        return NULL;
    // The first lookup takes the task's storage lock to fill a cache. Let that be here, since
    // another program can hold that lock while it allocates.
    return bpf_task_storage_get(&threads, task, NULL, 0);
}

// Runs in the parent, with no lock held. If memory is short, stamp_sleepers tries again.
SEC("tp_btf/task_newtask")
int on_new_task(uint64_t *arguments) {
    add_thread((void *)arguments[0]);
    return 0;
}

// The kernel adds the call chain, the registers and the stack.
static __always_inline int sample_current(void *context) {
    struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
    if (!thread || !thread->is_pending)
        return 0;
    struct probe_wait ended = thread->ended;
    thread->is_pending = false;
    long r = bpf_perf_event_output(context, &rings, CURRENT_CPU, &ended, sizeof ended);
    if (r < 0 && r != RING_IS_PAUSED)
        omit(OMITTED_FAILED);
    return 0;
}

// One of these three is attached.
SEC("tp_btf/irq_work_entry")
int on_doorbell(void *context) {
    return sample_current(context);
}

SEC("tp_btf/sched_exit_tp")
int on_resume(void *context) {
    return sample_current(context);
}

SEC("kprobe")
int on_finish_switch(void *context) {
    return sample_current(context);
}

static __always_inline bool is_in_interrupt(const struct task_struct *task) {
    const void *address;
    uint32_t count;
    if (bpf_core_field_exists(task->thread_info.preempt_count))
        address = &task->thread_info.preempt_count;
    else if (settings.preempt_count_offset != 0)
        address = (char *)BPF_CORE_READ(task, se.cfs_rq, rq) + settings.preempt_count_offset;
    else
        return true;
    return bpf_probe_read_kernel(&count, sizeof count, address) < 0 || count & COUNT_IN_INTERRUPT;
}

// Asks the daemon to detach on_waking for a while. A BPF ring buffer would do, but on older
// real-time kernels its lock can sleep.
static __always_inline void watch_for_storm(void *context) {
    struct wakeups *seen = bpf_map_lookup_elem(&wakeups, &(int){0});
    if (!seen || ++seen->count % STORM_WAKEUPS != 0)
        return;
    uint64_t now_ns = bpf_ktime_get_ns();
    if (now_ns - seen->since_ns < STORM_NS) {
        state.has_storm = true;
        bpf_perf_event_output(context, &alarms, CURRENT_CPU, &now_ns, sizeof now_ns);
    }
    seen->since_ns = now_ns;
}

SEC("tp_btf/sched_waking")
int on_waking(uint64_t *arguments) {
    struct task_struct *task = (void *)arguments[0], *waker = bpf_get_current_task_btf();
    watch_for_storm(arguments);
    // An idle CPU's own clock stands still.
    uint64_t clock = bpf_ktime_get_ns() - clock_offset_ns;
    if ((int64_t)(clock - task->sched_info.last_arrival) < (int64_t)(state.threshold_ns / 2))
        return 0;
    struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
    if (!thread || thread->is_pending || is_on_cpu(task))
        return 0;
    // An interrupt borrows whichever task was running.
    bool has_waker = !is_in_interrupt(waker);
    thread->ended.waker_pid = has_waker ? id_of(waker->group_leader) : 0;
    thread->ended.waker_tid = has_waker ? id_of(waker) : 0;
    thread->woken_clock = clock;
    thread->woken_from_clock = thread->left_clock;
    return 0;
}

// Runs in the daemon, once, before the hooks are attached.
SEC("iter/task")
int prepare(struct bpf_iter__task *context __attribute__((unused))) {
    if (our_program != 0)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    our_level = task->thread_pid->level;
    our_program = program_of(task);
    clock_offset_ns = bpf_ktime_get_ns() - run_queue_of(task)->clock;
    return 0;
}

// Stamps the tasks that on_switch has not, from the scheduler's own books.
// They leave out time that was stolen since, so a wait can seem shorter, but never longer.
SEC("iter/task")
int stamp_sleepers(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    struct thread *thread = task ? add_thread(task) : NULL;
    if (!thread || is_on_cpu(task))
        return 0;
    const struct rq *queue = run_queue_of(task);
    uint64_t left_clock = task->se.exec_start + (queue->clock - queue->clock_task);
    if (task->se.exec_start == 0 || left_clock > queue->clock)
        left_clock = queue->clock;
    if (is_stamped(thread, task))
        return 0;
    thread->state = task->__state;
    thread->run_delay_ns = task->sched_info.run_delay;
    thread->left_clock =
        left_clock > task->sched_info.last_arrival ? left_clock : task->sched_info.last_arrival + 1;
    return 0;
}

static __always_inline bool find_blocked(struct task_struct *task, struct probe_blocked *blocked) {
    struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
    if (!thread || task->exit_state != 0 || !is_stamped(thread, task) || is_on_cpu(task))
        return false;
    uint64_t left_clock = thread->left_clock;
    uint64_t clock = bpf_ktime_get_ns() - clock_offset_ns;
    if ((int64_t)(clock - left_clock) < (int64_t)state.threshold_ns)
        return false;
    *blocked = know(thread, task, left_clock, clock);
    if (is_routine_so_far(blocked, clock - left_clock))
        blocked->flags |= PROBE_ROUTINE;
    return blocked->tid != 0;
}

SEC("iter/task")
int list_blocked(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    struct probe_blocked blocked;
    if (task && find_blocked(task, &blocked))
        bpf_seq_write(context->meta->seq, &blocked, sizeof blocked);
    return 0;
}

static __always_inline bool is_marked(const struct task_struct *task) {
    uint32_t tid = our_level == 0 ? (uint32_t)task->pid : id_of(task);
    return state.marks[tid % PROBE_MARKS] == probe_mark_of(tid);
}

// For one caller at a time.
SEC("iter/task")
int describe_marked(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    if (!task || !is_marked(task) || !find_blocked(task, &details.blocked))
        return 0;
    details.chain_bytes = bpf_get_task_stack(task, details.chain, sizeof details.chain, 0);
    details.has_registers =
        has_user_side(task) &&
        bpf_probe_read_kernel(details.registers, settings.registers.words * sizeof(uint64_t),
                              (void *)bpf_task_pt_regs(task)) == 0;
    if (is_marked(task))
        bpf_seq_write(context->meta->seq, &details, sizeof details);
    return 0;
}
