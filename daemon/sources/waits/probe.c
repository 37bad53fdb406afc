#include "daemon/sources/waits/probe.h"

#include "arch/arch.h"
#include "core/perf/open.h"
#include "core/process/procfs.h"
#include "daemon/base/clock.h"
#include "daemon/sources/bpf/loader.h"
#include "daemon/sources/waits/syscalls.h"

#include <sys/epoll.h>

#define CPUS_PER_BUDGET 8
#define MIN_MAP_ENTRIES 2048
#define MAP_ENTRIES_PER_CPU 256 // Each CPU holds up to 128 free entries back.
#define ADOPTING_DUTY_DIVISOR 100

_Static_assert((int)PROBE_UNINTERRUPTIBLE == WAIT_UNINTERRUPTIBLE &&
                   (int)PROBE_PREEMPTED == WAIT_PREEMPTED && (int)PROBE_ROUTINE == WAIT_ROUTINE,
               "flags are stored as the programs give them");

static _Alignas(8) const uint8_t object[] = {
#include "daemon/sources/waits.bpf.h"
};

// The programs that can sample a task as it resumes, cheapest first.
enum hook {
    HOOK_DOORBELL,
    HOOK_RESUME,
    HOOK_KPROBE,
    HOOKS
};

static const char *const hook_programs[HOOKS] = {[HOOK_DOORBELL] = "on_doorbell",
                                                 [HOOK_RESUME] = "on_resume",
                                                 [HOOK_KPROBE] = "on_finish_switch"};

// Perf events that nobody reads. All that matters is that each record causes a wake-up.
struct bells {
    struct ring doorbell;
    struct ring alarm;
};

struct probe {
    // Fixed.
    struct loader *loader;
    struct probe_state *state;
    enum hook hook;
    bool is_real_time;
    int alarms_fd; // An epoll of every CPU's alarm.
    int cpu_limit;

    bool is_started;        // The main thread's.
    uint64_t next_adopt_ns; // The pipeline's.
    struct bells cpus[];    // Harvest's.
};

void probe_free(struct probe *probe) {
    if (!probe)
        return;
    loader_free(probe->loader);
    closep(&probe->alarms_fd);
    for (int cpu = 0; cpu < probe->cpu_limit; cpu++) {
        ring_release(&probe->cpus[cpu].doorbell);
        ring_release(&probe->cpus[cpu].alarm);
    }
    free(probe);
}

DEFINE_CLEANUP(struct probe, probe_free)

static enum hook choose_hook(const struct kernel_facts *kernel) {
    // On a real-time kernel the doorbell is answered by a thread, much later.
    const bool is_usable[HOOKS] = {[HOOK_DOORBELL] =
                                       kernel->has_irq_work_entry && !kernel->is_real_time,
                                   [HOOK_RESUME] = kernel->has_sched_exit};
    const char *forced = getenv("PROFD_WAITS_HOOK");
    for (enum hook hook = 0; hook < HOOK_KPROBE; hook++)
        if (is_usable[hook] && (!forced || streq(forced, hook_programs[hook])))
            return hook;
    return HOOK_KPROBE;
}

static void choose_programs(struct probe *probe) {
    for (enum hook hook = 0; hook < HOOKS; hook++)
        if (hook != probe->hook)
            loader_leave_out(probe->loader, hook_programs[hook]);
    // There any allocation can sleep, which a tracepoint must not. So only the iterator allocates,
    // and as a program that may sleep it does so outside the storage's lock.
    if (probe->is_real_time) {
        loader_leave_out(probe->loader, "on_new_task");
        loader_let_sleep(probe->loader, "stamp_sleepers");
    }
}

static int run_iterator(const struct probe *probe, const char *program) {
    CLEANUP(buffer_release) struct buffer nothing = {0};
    return loader_iterate(probe->loader, program, &nothing);
}

static int load(struct probe *probe, const struct probe_settings *settings) {
    static const char *const iterators[] = {"prepare", "stamp_sleepers", "list_blocked",
                                            "describe_marked"};
    int r = loader_open(object, sizeof object, &probe->loader);
    if (r < 0)
        return r;
    choose_programs(probe);
    uint32_t entries = MAX(MIN_MAP_ENTRIES, MAP_ENTRIES_PER_CPU * (uint32_t)probe->cpu_limit);
    loader_size_map(probe->loader, "habits", 2 * entries);
    loader_size_map(probe->loader, "accounts", entries);
    void *state = NULL;
    r = loader_load(probe->loader, settings, sizeof *settings, &state);
    probe->state = state;
    for (size_t i = 0; i < ARRAY_SIZE(iterators) && r == 0; i++)
        r = loader_attach(probe->loader, iterators[i], NULL);
    if (r < 0)
        return r;
    probe->alarms_fd = epoll_create1(EPOLL_CLOEXEC);
    return probe->alarms_fd < 0 ? last_error() : run_iterator(probe, "prepare");
}

static int explain(int code, struct error *error) {
    if (code == -EPERM || code == -ENOSYS)
        return error_set(error, code,
                         "BPF is refused (%s). Run as root, or with CAP_BPF and CAP_PERFMON. In a "
                         "container, also allow the system call bpf",
                         strerror(-code));
    if (code == -ENOMEM || code == -EMFILE)
        return error_set(error, code, "can't load the BPF programs: %s", strerror(-code));
    return error_set(error, code,
                     "the kernel rejects the BPF programs (%s). They need Linux 5.15 with "
                     "CONFIG_BPF_EVENTS, CONFIG_FAIR_GROUP_SCHED and CONFIG_SCHED_INFO. For the "
                     "details, start profd with PROFD_BPF_LOG=1",
                     strerror(-code));
}

int probe_new(int proc_fd, int cpu_limit, struct probe **result, struct error *error) {
    const struct arch *arch = arch_host();
    if (arch->saved.words == 0)
        return error_set(error, -ENOSYS, "they have not been ported to %s", arch->name);
    struct kernel_facts kernel;
    int r = loader_study_kernel(&kernel, error);
    if (r < 0)
        return r;
    CLEANUP(probe_freep)
    struct probe *probe = calloc(1, sizeof *probe + (size_t)cpu_limit * sizeof(struct bells));
    if (!probe)
        return error_set(error, -ENOMEM, "out of memory");
    probe->hook = choose_hook(&kernel);
    probe->is_real_time = kernel.is_real_time;
    probe->alarms_fd = -1;
    probe->cpu_limit = cpu_limit;
    for (int cpu = 0; cpu < cpu_limit; cpu++)
        probe->cpus[cpu] = (struct bells){.doorbell = RING_NONE, .alarm = RING_NONE};
    struct probe_settings settings = {
        .preempt_count_offset = kernel.preempt_count_offset,
        .scale = (uint32_t)howmany(sysconf(_SC_NPROCESSORS_ONLN), CPUS_PER_BUDGET),
        .has_doorbell = probe->hook == HOOK_DOORBELL,
        .pid_namespace = procfs_pid_namespace(proc_fd),
        .registers = arch->saved};
    memcpy(settings.syscall_kinds, syscall_kinds, sizeof syscall_kinds);
    r = load(probe, &settings);
    if (r < 0)
        return explain(r, error);
    *result = TAKE(probe);
    return 0;
}

static int attach_hook(struct probe *probe) {
    const char *program = hook_programs[probe->hook];
    if (probe->hook != HOOK_KPROBE)
        return loader_attach(probe->loader, program, NULL);
    if (loader_attach(probe->loader, program, "finish_task_switch.isra.0") == 0)
        return 0;
    return loader_attach(probe->loader, program, "finish_task_switch");
}

void probe_set_threshold(struct probe *probe, uint64_t threshold_ns) {
    __atomic_store_n(&probe->state->threshold_ns, threshold_ns, __ATOMIC_RELAXED);
}

int probe_start(struct probe *probe, struct error *error) {
    if (probe->is_started)
        return 0;
    probe_set_threshold(probe, INT64_MAX);
    int r = probe->is_real_time ? 0 : loader_attach(probe->loader, "on_new_task", NULL);
    if (r == 0)
        r = attach_hook(probe);
    if (r == 0)
        r = loader_attach(probe->loader, "on_switch", NULL);
    if (r == 0)
        r = run_iterator(probe, "stamp_sleepers");
    if (r < 0) {
        probe_stop(probe);
        return explain(r, error);
    }
    probe->is_started = true;
    return 0;
}

void probe_stop(struct probe *probe) {
    loader_detach(probe->loader, "on_switch");
    loader_detach(probe->loader, hook_programs[probe->hook]);
    loader_detach(probe->loader, "on_new_task");
    probe->is_started = false;
}

struct probe_state *probe_state(const struct probe *probe) {
    return probe->state;
}

int probe_list_blocked(const struct probe *probe, struct buffer *out) {
    return loader_iterate(probe->loader, "list_blocked", out);
}

int probe_describe_marked(const struct probe *probe, struct buffer *out) {
    return loader_iterate(probe->loader, "describe_marked", out);
}

int probe_storm_fd(const struct probe *probe) {
    return probe->alarms_fd;
}

static int open_bell(struct probe *probe, const char *map, int cpu, struct ring *ring) {
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_BPF_OUTPUT,
                                         .sample_period = 1,
                                         .sample_type = PERF_SAMPLE_RAW,
                                         .watermark = 1,
                                         .wakeup_watermark = 1};
    CLEANUP(ring_release) struct ring bell = RING_NONE;
    int fd = perf_open(attributes, cpu);
    int r = fd < 0 ? fd : ring_map(&bell, fd, (size_t)getpagesize(), true);
    if (r == 0)
        r = loader_update(probe->loader, map, &cpu, &bell.fd);
    if (r < 0)
        return r;
    // The old one has served until this moment.
    ring_release(ring);
    *ring = bell;
    bell = RING_NONE;
    return 0;
}

int probe_connect(struct probe *probe, int cpu, int ring_fd) {
    struct bells *bells = &probe->cpus[cpu];
    int r = loader_update(probe->loader, "rings", &cpu, &ring_fd);
    if (r == 0 && probe->hook == HOOK_DOORBELL)
        r = open_bell(probe, "doorbells", cpu, &bells->doorbell);
    if (r == 0)
        r = open_bell(probe, "alarms", cpu, &bells->alarm);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (r == 0 && epoll_ctl(probe->alarms_fd, EPOLL_CTL_ADD, bells->alarm.fd, &event) < 0)
        r = last_error();
    return r;
}

bool probe_take_storm(struct probe *probe) {
    return __atomic_exchange_n(&probe->state->has_storm, false, __ATOMIC_RELAXED);
}

int probe_name_wakers(const struct probe *probe) {
    return loader_attach_by_descriptor(probe->loader, "on_waking");
}

void probe_adopt_threads(struct probe *probe) {
    uint64_t start_ns = now_ns();
    if (start_ns < probe->next_adopt_ns ||
        !__atomic_exchange_n(&probe->state->has_new_threads, false, __ATOMIC_RELAXED))
        return;
    uint64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    (void)run_iterator(probe, "stamp_sleepers");
    uint64_t took_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    probe->next_adopt_ns = start_ns + MIN(took_ns * ADOPTING_DUTY_DIVISOR, 2 * NS_PER_SEC);
}
