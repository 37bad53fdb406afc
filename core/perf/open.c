#include "core/perf/open.h"

#include "arch/arch.h"
#include "core/base/units.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

// Enough to get from a leaf that keeps no frame pointer to the caller that does.
#define FP_STACK_BYTES 512
#define MAX_CHAIN_DEPTH 127
#define MAX_RAW_BYTES (8 * KIB) // The kernel's PERF_MAX_TRACE_SIZE.

static struct perf_event_attr common_attributes(void) {
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .sample_type = RECORD_BASIC_FIELDS,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
    };
}

// Untimed events get times too. Without one, a sample can't be matched with the mappings of its
// moment. It is dropped before the sample is stored.
struct perf_event_attr perf_sample_attributes(const struct event *event) {
    struct perf_event_attr attributes = common_attributes();
    attributes.type = event->type;
    attributes.config = event->config[0];
    attributes.config1 = event->config[1];
    attributes.config2 = event->config[2];
    attributes.write_backward = 1;
    attributes.exclude_user = event->exclude_user;
    attributes.exclude_kernel = attributes.exclude_callchain_kernel = event->exclude_kernel;
    attributes.precise_ip = event->precise & 3;
    attributes.freq = event->period == 0;
    attributes.sample_period = event->period ?: event->frequency;
    if (attributes.freq)
        attributes.sample_type |= PERF_SAMPLE_PERIOD;
    if (*event->tracepoint)
        attributes.sample_type |= PERF_SAMPLE_RAW;
    if (event->call_graph == CALL_GRAPH_NO) {
        attributes.sample_type |= PERF_SAMPLE_IP;
        return attributes;
    }
    attributes.sample_type |=
        PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes.sample_regs_user = arch_host()->perf_mask;
    attributes.sample_stack_user =
        event->call_graph == CALL_GRAPH_FP ? FP_STACK_BYTES : event->stack_bytes;
    attributes.sample_max_stack =
        (uint16_t)MIN(MAX_CHAIN_DEPTH, perf_sysctl("perf_event_max_stack", MAX_CHAIN_DEPTH));
    return attributes;
}

struct record_layout perf_layout(const struct perf_event_attr *attributes) {
    return (struct record_layout){attributes->sample_type,
                                  (uint32_t)__builtin_popcountll(attributes->sample_regs_user)};
}

size_t perf_record_bytes(const struct perf_event_attr *attributes) {
    return attributes->sample_stack_user + (attributes->sample_stack_user ? 320 : 32) +
           (attributes->sample_type & PERF_SAMPLE_RAW ? 64 : 0);
}

size_t perf_margin_bytes(const struct perf_event_attr *attributes) {
    size_t largest = attributes->sample_stack_user + 2 * KIB;
    if (!(attributes->sample_type & PERF_SAMPLE_RAW))
        return largest;
    // A tracepoint can interrupt itself from a soft interrupt, a hard one and an NMI.
    return 4 * (largest + MAX_RAW_BYTES);
}

struct perf_event_attr perf_sideband_attributes(void) {
    struct perf_event_attr attributes = common_attributes();
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_DUMMY;
    attributes.mmap = attributes.mmap2 = 1;
    attributes.comm = attributes.comm_exec = 1;
    attributes.task = attributes.ksymbol = 1;
    attributes.wakeup_watermark = 1;
    return attributes;
}

struct perf_event_attr perf_mapping_attributes(void) {
    struct perf_event_attr attributes = common_attributes();
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_DUMMY;
    attributes.mmap = attributes.mmap2 = attributes.mmap_data = 1;
    return attributes;
}

int perf_open(struct perf_event_attr attributes, int cpu) {
    long fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? last_error() : (int)fd;
}

static uint64_t enabled_ns(int fd) {
    uint64_t count_and_time[2];
    return read(fd, count_and_time, sizeof count_and_time) == sizeof count_and_time
               ? count_and_time[1]
               : 0;
}

// A dead event's time stands still. A coarse scheduler clock may need more than one try to move.
bool perf_is_alive(int fd) {
    const int max_tries = 12;
    uint64_t before_ns = enabled_ns(fd);
    for (int tries = 0; tries < max_tries; tries++) {
        if (enabled_ns(fd) != before_ns)
            return true;
        usleep(1U << tries);
    }
    return false;
}

int64_t perf_sysctl(const char *name, int64_t fallback) {
    CLEANUP(buffer_release) struct buffer text = {0};
    char path[128];
    snprintf(path, sizeof path, "/proc/sys/kernel/%s", name);
    if (buffer_read_file(&text, AT_FDCWD, path, KIB) < 0)
        return fallback;
    return strtoll((char *)text.data, NULL, 10);
}

int perf_explain_open(int code, const char *name, struct error *error) {
    int paranoid = (int)perf_sysctl("perf_event_paranoid", 2);
    switch (-code) {
    case EACCES:
    case EPERM:
        return error_set(
            error, code,
            "not allowed to record on all CPUs (kernel.perf_event_paranoid is %d). Run "
            "as root, or with %s, or set that sysctl to -1. In a container, also allow "
            "the system call perf_event_open",
            paranoid, paranoid > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON");
    case ENOENT:
    case ENXIO:
    case ENODEV:
    case EOPNOTSUPP:
    case EINVAL:
        return error_set(error, code,
                         "this machine can't sample the event '%s' (%s). Remove it, or use "
                         "cpu-clock, which needs no hardware counter",
                         name, strerror(-code));
    case EMFILE:
        return error_set(
            error, code,
            "too many open files for '%s' on every CPU. Raise LimitNOFILE= or `ulimit -n`", name);
    case ENOSYS:
        return error_set(error, code,
                         "this kernel has no perf events. It needs CONFIG_PERF_EVENTS");
    default:
        return error_set(error, code, "can't open the event '%s': %s", name, strerror(-code));
    }
}

static int explain_map(int code, size_t size, struct error *error) {
    return error_set(error, code, "can't map a ring of %s: %s. %s", units_size(size).text,
                     strerror(-code),
                     code == -EPERM ? "Run with CAP_IPC_LOCK, raise kernel.perf_event_mlock_kb, or "
                                      "lower RingSize="
                                    : "Lower RingSize=");
}

int perf_open_ring(const struct perf_ring_request *request, int cpu, struct ring *ring,
                   struct error *error) {
    const struct event *event = request->event;
    CLEANUP(closep) int fd = perf_open(request->attributes, cpu);
    if (fd < 0)
        return perf_explain_open(fd, event->name, error);
    if (*event->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, event->filter) < 0)
        return error_set(error, -EINVAL,
                         "the kernel refuses the filter '%.300s' of '%s'. Its fields are in "
                         "/sys/kernel/tracing/events/%s/format",
                         event->filter, event->name, event->tracepoint);
    int r = ring_map(ring, take_fd(&fd), request->size_bytes, request->attributes.write_backward);
    return r < 0 ? explain_map(r, request->size_bytes, error) : 0;
}
