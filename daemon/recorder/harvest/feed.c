#include "daemon/recorder/harvest/feed.h"

#include "core/base/units.h"
#include "daemon/base/log.h"

#include <sys/ioctl.h>

#define MIN_DEFAULT_RING_BYTES MIB
#define MAX_DEFAULT_RING_BYTES (32 * MIB)
#define ASSUMED_RATE 100               // For an event whose rate can't be known.
#define SHORTEST_CLOCK_PERIOD_NS 10000 // The kernel's floor for its timer.
#define MIN_QUOTA_BYTES (16 * MIB)
#define MAX_QUOTA_BYTES (256 * MIB)

DEFINE_CLEANUP(struct source, source_free)

void source_free(struct source *source) {
    if (!source)
        return;
    for (int cpu = 0; cpu < source->cpu_limit; cpu++)
        ring_release(&source->cpus[cpu].ring);
    tracepoint_free(source->tracepoint);
    free(source);
}

uint64_t source_rate(const struct source *source) {
    const struct event *event = &source->event;
    return event->kind == STREAM_CPU ? MAX(NS_PER_SEC / event->period, 1) : event->frequency;
}

uint64_t source_ring_ns(const struct source *source) {
    if (source->event.kind != STREAM_CPU)
        return UINT64_MAX;
    size_t usable_bytes = source->ring_bytes - source->margin_bytes;
    return usable_bytes / perf_record_bytes(&source->attributes) *
           MIN(source->event.period, NS_PER_SEC);
}

static void choose_rate(struct event *event, uint64_t default_frequency) {
    if (event->period == 0 && event->frequency == 0)
        *(*event->tracepoint ? &event->period : &event->frequency) =
            *event->tracepoint ? 1 : default_frequency;
    // The kernel lowers this limit by itself, and that must not keep the service from starting.
    uint64_t limit = (uint64_t)MAX(perf_sysctl("perf_event_max_sample_rate", 100000), 1);
    if (event->frequency > limit) {
        log_warning("recording %s at %ju Hz, not %ju: raise kernel.perf_event_max_sample_rate",
                    event->name, (uintmax_t)limit, (uintmax_t)event->frequency);
        event->frequency = limit;
    }
    if (event->kind == STREAM_CPU) {
        event->period =
            MAX(event->period ?: NS_PER_SEC / event->frequency, SHORTEST_CLOCK_PERIOD_NS);
        event->frequency = 0;
    }
}

static size_t power_of_two_from(uint64_t size) {
    size_t power = (size_t)getpagesize();
    while (power < size)
        power *= 2;
    return power;
}

static int choose_sizes(struct source *source, const struct source_settings *settings,
                        struct error *error) {
    size_t record_bytes = perf_record_bytes(&source->attributes);
    size_t least = power_of_two_from(source->margin_bytes + 2 * record_bytes);
    size_t most = power_of_two_from(settings->budget_bytes / (size_t)settings->online_cpus / 2 + 1);
    size_t second = power_of_two_from((source_rate(source) ?: ASSUMED_RATE) * record_bytes);
    source->ring_bytes =
        MAX(MIN(MIN(second, most), MAX_DEFAULT_RING_BYTES), MIN_DEFAULT_RING_BYTES);
    if (settings->ring_bytes != 0)
        source->ring_bytes = power_of_two_from(settings->ring_bytes);
    if (source->ring_bytes < least)
        return error_set(error, -EINVAL,
                         "RingSize=%s is too small for the samples of '%s'. Give at least %zuK, or "
                         "lower StackBytes=",
                         units_size(settings->ring_bytes).text, source->event.name, least / KIB);
    source->quota_bytes =
        MIN(MAX(2 * source->ring_bytes * (size_t)settings->online_cpus, MIN_QUOTA_BYTES),
            MAX_QUOTA_BYTES);
    // A clock's rings are read by a timer. Nobody waits for their wake-ups, so they are rare.
    source->attributes.wakeup_watermark =
        (uint32_t)(source->ring_bytes / (source->event.kind == STREAM_CPU ? 1 : 4));
    return 0;
}

// A wait or a switch is one occurrence, and stands for no period.
static void adapt_to_kind(struct source *source) {
    enum stream_kind kind = source->event.kind;
    source->margin_bytes = perf_margin_bytes(&source->attributes);
    source->attributes.sample_type |= kind == STREAM_WAITS ? PERF_SAMPLE_RAW : 0;
    source->attributes.context_switch = kind == STREAM_SWITCHES;
    if (kind == STREAM_WAITS || kind == STREAM_SWITCHES)
        source->event.period = 0;
}

static int load_tracepoint(struct source *source, struct error *error) {
    CLEANUP(closep) int tracefs_fd = tracefs_open();
    int r = tracefs_fd < 0
                ? tracefs_fd
                : tracepoint_load(tracefs_fd, source->event.tracepoint, &source->tracepoint);
    if (r < 0)
        return error_set(error, r, "can't read the format of '%s': %s", source->event.name,
                         strerror(-r));
    return 0;
}

int source_new(const struct event *event, const struct source_settings *settings,
               struct source **result, struct error *error) {
    CLEANUP(source_freep)
    struct source *source =
        calloc(1, sizeof *source + (size_t)settings->cpu_limit * sizeof source->cpus[0]);
    if (!source)
        return error_set(error, -ENOMEM, "out of memory");
    source->cpu_limit = settings->cpu_limit;
    for (int cpu = 0; cpu < source->cpu_limit; cpu++) {
        source->cpus[cpu].ring = RING_NONE;
        source->cpus[cpu].offline_ns = 1;
    }
    source->event = *event;
    if (event->stack_bytes == 0)
        source->event.stack_bytes =
            (uint32_t)MIN(settings->stack_bytes, EVENT_MAX_STACK_BYTES) / 8 * 8;
    choose_rate(&source->event, settings->frequency);
    source->attributes = perf_sample_attributes(&source->event);
    adapt_to_kind(source);
    source->layout = perf_layout(&source->attributes);
    int r = choose_sizes(source, settings, error);
    if (r == 0 && *event->tracepoint)
        r = load_tracepoint(source, error);
    if (r == 0)
        *result = TAKE(source);
    return r;
}

int source_open_cpu(struct source *source, int cpu, struct error *error) {
    const struct event *event = &source->event;
    struct source_cpu *state = &source->cpus[cpu];
    CLEANUP(closep) int fd = perf_open(source->attributes, cpu);
    if (fd < 0)
        return perf_explain_open(fd, event->name, error);
    if (*event->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, event->filter) < 0)
        return error_set(error, -EINVAL,
                         "the kernel refuses the filter '%s' of '%s'. Its fields are in "
                         "/sys/kernel/tracing/events/%s/format",
                         event->filter, event->name, event->tracepoint);
    int r = ring_map(&state->ring, take_fd(&fd), source->ring_bytes, true);
    if (r < 0)
        return perf_explain_map(r, source->ring_bytes, error);
    state->ring.margin_bytes = source->margin_bytes;
    state->read_ns = now_ns();
    state->throttled_ns = 0;
    if (source->started_ns != 0 && state->offline_ns == 1)
        state->first_ns = state->read_ns;
    else if (source->started_ns != 0)
        source_count_loss(source, cpu, LOSS_OFFLINE, state->offline_ns, state->read_ns, 0);
    state->offline_ns = 0;
    return 0;
}

void source_close_cpu(struct source *source, int cpu) {
    if (source->cpus[cpu].ring.page)
        source->cpus[cpu].offline_ns = source->cpus[cpu].read_ns;
    ring_release(&source->cpus[cpu].ring);
}
