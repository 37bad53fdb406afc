#include "daemon/sources/waits/probe.h"

#include "core/perf/open.h"
#include "core/perf/ring.h"
#include "daemon/sources/waits/machine.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
#define CPUS_PER_BUDGET 8
#define MIN_HABITS 2048
#define HABITS_PER_CPU 256 // Each CPU holds up to 128 free entries back.
#define MAX_ANSWER_BYTES (256 * MIB)

_Static_assert((int)PROBE_UNINTERRUPTIBLE == WAIT_UNINTERRUPTIBLE &&
                   (int)PROBE_PREEMPTED == WAIT_PREEMPTED && (int)PROBE_ROUTINE == WAIT_ROUTINE,
               "flags are stored as the programs give them");

static _Alignas(8) const uint8_t probe_object[] = {
#include "daemon/sources/waits/waits.bpf.h"
};

// The programs that can sample a task as it resumes, cheapest first.
static const struct hook {
    const char *program;
    const char *tracepoint; // Its type's name.
} hooks[] = {
    {"on_doorbell", "btf_trace_irq_work_entry"},
    {"on_resume", "btf_trace_sched_exit_tp"},
    {"on_finish_switch"},
};

struct probe {
    struct bpf_object *object;
    const struct hook *hook;
    struct bpf_link *hook_link;
    struct bpf_link *switch_link;
    struct bpf_link *queries[2];
    struct bpf_link *new_task_link;
    struct bpf_link *stamp_link;
    int alarms_fd; // An epoll of every CPU's alarm.
    bool is_real_time;
    struct probe_state *state;
    int cpu_limit;
    struct {
        struct ring doorbell;
        struct ring alarm;
    } cpus[];
};

DEFINE_CLEANUP(struct probe, probe_free)
DEFINE_CLEANUP(struct btf, btf__free)
DEFINE_CLEANUP(struct bpf_link, bpf_link__destroy)

void probe_free(struct probe *probe) {
    if (!probe)
        return;
    bpf_link__destroy(probe->switch_link);
    bpf_link__destroy(probe->hook_link);
    for (size_t i = 0; i < ARRAY_SIZE(probe->queries); i++)
        bpf_link__destroy(probe->queries[i]);
    bpf_link__destroy(probe->new_task_link);
    bpf_link__destroy(probe->stamp_link);
    closep(&probe->alarms_fd);
    if (probe->state)
        munmap(probe->state, sizeof *probe->state);
    bpf_object__close(probe->object);
    for (int cpu = 0; cpu < probe->cpu_limit; cpu++) {
        ring_release(&probe->cpus[cpu].doorbell);
        ring_release(&probe->cpus[cpu].alarm);
    }
    free(probe);
}

static struct bpf_program *program(const struct probe *probe, const char *name) {
    return bpf_object__find_program_by_name(probe->object, name);
}

static struct bpf_map *map(const struct probe *probe, const char *name) {
    return bpf_object__find_map_by_name(probe->object, name);
}

// On a real-time kernel the doorbell is answered by a thread, much later.
static const struct hook *choose_hook(const struct btf *types, bool is_real_time) {
    const char *forced = getenv("PROFD_WAITS_HOOK");
    const struct hook *hook = is_real_time ? hooks + 1 : hooks;
    while (hook->tracepoint &&
           ((forced && !streq(forced, hook->program)) ||
            btf__find_by_name_kind(types, hook->tracepoint, BTF_KIND_TYPEDEF) < 0))
        hook++;
    return hook;
}

static int64_t per_cpu_offset(const struct btf *types, const char *name) {
    int id = btf__find_by_name_kind(types, ".data..percpu", BTF_KIND_DATASEC);
    const struct btf_type *section = id < 0 ? NULL : btf__type_by_id(types, (uint32_t)id);
    for (int i = 0; section && i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *variable = &btf_var_secinfos(section)[i];
        if (streq(btf__name_by_offset(types, btf__type_by_id(types, variable->type)->name_off),
                  name))
            return variable->offset;
    }
    return -1;
}

// Going by the run queue works where kallsyms lists no variables.
static int64_t find_preempt_count(const struct btf *types) {
    int64_t queue = per_cpu_offset(types, "runqueues");
    int64_t count = per_cpu_offset(types, "__preempt_count");
    // In Linux 6.2 to 6.14 it follows the pointer to the current task.
    if (count < 0 && (count = per_cpu_offset(types, "pcpu_hot")) >= 0)
        count += sizeof(void *);
    return queue < 0 || count < 0 ? 0 : count - queue;
}

static int study_kernel(struct probe *probe, struct probe_settings *settings, struct error *error) {
    if (!machine_describe(settings))
        return error_set(error, -ENOSYS, "they have not been ported to %s", arch_host()->name);
    CLEANUP(btf__freep) struct btf *types = btf__parse_raw(KERNEL_TYPES);
    if (!types)
        return error_set(error, last_error(),
                         "can't read " KERNEL_TYPES ": %m. The kernel needs CONFIG_DEBUG_INFO_BTF");
    struct utsname names;
    uname(&names);
    probe->is_real_time = strstr(names.version, "PREEMPT_RT");
    probe->hook = choose_hook(types, probe->is_real_time);
    settings->has_doorbell = probe->hook == hooks;
    settings->preempt_count_offset = find_preempt_count(types);
    return 0;
}

static int load(struct probe *probe, const struct probe_settings *settings) {
    probe->object = bpf_object__open_mem(
        probe_object, sizeof probe_object,
        &(struct bpf_object_open_opts){sizeof(struct bpf_object_open_opts), "profd"});
    if (!probe->object)
        return last_error();
    for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++)
        bpf_program__set_autoload(program(probe, hook->program), hook == probe->hook);
    uint32_t cpus = (uint32_t)probe->cpu_limit;
    bpf_map__set_max_entries(map(probe, "habits"), MAX(MIN_HABITS, HABITS_PER_CPU * cpus));
    // There any allocation can sleep, which a tracepoint must not. So only the iterator allocates,
    // and as a program that may sleep it does so outside the storage's lock.
    if (probe->is_real_time) {
        bpf_program__set_autoload(program(probe, "on_new_task"), false);
        bpf_program__set_flags(program(probe, "stamp_sleepers"), BPF_F_SLEEPABLE);
    }
    return bpf_map__set_initial_value(map(probe, ".rodata.settings"), settings, sizeof *settings)
               ?: bpf_object__load(probe->object);
}

static int map_state(struct probe *probe) {
    void *state = mmap(NULL, sizeof *probe->state, PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(map(probe, ".data.state")), 0);
    if (state == MAP_FAILED)
        return last_error();
    probe->state = state;
    probe->alarms_fd = epoll_create1(EPOLL_CLOEXEC);
    return probe->alarms_fd < 0 ? last_error() : 0;
}

static int attach(const struct probe *probe, const char *name, struct bpf_link **link) {
    *link = bpf_program__attach(program(probe, name));
    return *link ? 0 : last_error();
}

static int attach_hook(struct probe *probe) {
    static const char *const names[] = {"finish_task_switch.isra.0", "finish_task_switch"};
    if (probe->hook->tracepoint)
        return attach(probe, probe->hook->program, &probe->hook_link);
    for (size_t i = 0; i < ARRAY_SIZE(names) && !probe->hook_link; i++)
        probe->hook_link =
            bpf_program__attach_kprobe(program(probe, probe->hook->program), false, names[i]);
    return probe->hook_link ? 0 : last_error();
}

static int iterate(const struct bpf_link *link, struct buffer *out) {
    CLEANUP(closep) int fd = bpf_iter_create(bpf_link__fd(link));
    buffer_clear(out);
    int r = fd < 0 ? fd : -EAGAIN;
    // The kernel takes a break after a million tasks without output.
    while (r == -EAGAIN && fd >= 0)
        r = buffer_read_fd(out, fd, MAX_ANSWER_BYTES);
    return r;
}

static int run_once(const struct probe *probe, const char *name) {
    CLEANUP(bpf_link__destroyp) struct bpf_link *link = NULL;
    CLEANUP(buffer_release) struct buffer nothing = {0};
    return attach(probe, name, &link) ?: iterate(link, &nothing);
}

static int start(struct probe *probe) {
    int r = map_state(probe) ?: run_once(probe, "prepare");
    r = r ?: attach(probe, "list_blocked", &probe->queries[PROBE_LIST_BLOCKED]);
    r = r ?: attach(probe, "describe_marked", &probe->queries[PROBE_DESCRIBE_MARKED]);
    r = r ?: attach(probe, "stamp_sleepers", &probe->stamp_link);
    if (r == 0 && !probe->is_real_time)
        r = attach(probe, "on_new_task", &probe->new_task_link);
    r = r ?: attach_hook(probe);
    r = r ?: attach(probe, "on_switch", &probe->switch_link);
    return r ?: run_once(probe, "stamp_sleepers");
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

int probe_new(uint64_t threshold_ns, int cpu_limit, struct probe **result, struct error *error) {
    CLEANUP(probe_freep)
    struct probe *probe = calloc(1, sizeof *probe + (size_t)cpu_limit * sizeof probe->cpus[0]);
    if (!probe)
        return error_set(error, -ENOMEM, "out of memory");
    probe->alarms_fd = -1;
    for (; probe->cpu_limit < cpu_limit; probe->cpu_limit++) {
        probe->cpus[probe->cpu_limit].doorbell = RING_NONE;
        probe->cpus[probe->cpu_limit].alarm = RING_NONE;
    }
    if (!getenv("PROFD_BPF_LOG"))
        libbpf_set_print(NULL);
    struct probe_settings settings = {
        threshold_ns, .scale = (uint32_t)howmany(sysconf(_SC_NPROCESSORS_ONLN), CPUS_PER_BUDGET)};
    int r = study_kernel(probe, &settings, error);
    if (r < 0)
        return r;
    r = load(probe, &settings) ?: start(probe);
    if (r < 0)
        return explain(r, error);
    *result = TAKE(probe);
    return 0;
}

struct probe_state *probe_state(const struct probe *probe) {
    return probe->state;
}

// Nobody reads it. All that matters is that each record causes a wake-up.
static int open_bell(struct probe *probe, const char *map_name, int cpu, struct ring *ring) {
    ring_release(ring);
    int fd = perf_open((struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                                .type = PERF_TYPE_SOFTWARE,
                                                .config = PERF_COUNT_SW_BPF_OUTPUT,
                                                .sample_period = 1,
                                                .sample_type = PERF_SAMPLE_RAW,
                                                .watermark = 1,
                                                .wakeup_watermark = 1},
                       cpu);
    int r = fd < 0 ? fd : ring_map(ring, fd, (size_t)getpagesize(), true);
    return r ?: bpf_map_update_elem(bpf_map__fd(map(probe, map_name)), &cpu, &ring->fd, BPF_ANY);
}

int probe_connect(struct probe *probe, int cpu, int ring_fd) {
    int r = bpf_map_update_elem(bpf_map__fd(map(probe, "rings")), &cpu, &ring_fd, BPF_ANY);
    if (r == 0 && probe->hook == hooks)
        r = open_bell(probe, "doorbells", cpu, &probe->cpus[cpu].doorbell);
    struct ring *alarm = &probe->cpus[cpu].alarm;
    if (r == 0)
        r = open_bell(probe, "alarms", cpu, alarm);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (r == 0 && epoll_ctl(probe->alarms_fd, EPOLL_CTL_ADD, alarm->fd, &event) < 0)
        r = last_error();
    return r;
}

int probe_ask(const struct probe *probe, enum probe_query query, struct buffer *out) {
    return iterate(probe->queries[query], out);
}

int probe_storm_fd(const struct probe *probe) {
    return probe->alarms_fd;
}

bool probe_take_storm(struct probe *probe) {
    return __atomic_exchange_n(&probe->state->has_storm, false, __ATOMIC_RELAXED);
}

void probe_adopt_threads(struct probe *probe) {
    CLEANUP(buffer_release) struct buffer nothing = {0};
    if (__atomic_exchange_n(&probe->state->has_new_threads, false, __ATOMIC_RELAXED))
        (void)iterate(probe->stamp_link, &nothing);
}

int probe_name_wakers(const struct probe *probe) {
    return bpf_raw_tracepoint_open(NULL, bpf_program__fd(program(probe, "on_waking")));
}
