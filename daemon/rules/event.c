// Event=: a tracepoint, with a small ring on each CPU. After a hit it is switched off until the
// next second, so one that fires all the time costs next to nothing.
#include "core/perf/open.h"
#include "core/perf/ring.h"
#include "core/process/cpus.h"
#include "core/process/procfs.h"
#include "daemon/rules/sensor.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#define RING_BYTES (16 * KIB)
#define CPU_CHECK_INTERVAL_NS (5 * NS_PER_SEC)

struct watch {
    struct ring ring;
    sd_event_source *source;
};

struct sensor {
    struct perf_event_attr attributes;
    struct tracepoint *tracepoint;
    struct watch *watches;
    int cpu_limit;
    bool is_resting;
    struct ring_reader reader;
};

static void switch_all(struct sensor *sensor, bool is_on) {
    sensor->is_resting = !is_on;
    for (int cpu = 0; cpu < sensor->cpu_limit; cpu++)
        if (sensor->watches[cpu].source)
            ioctl(sensor->watches[cpu].ring.fd,
                  is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static void report(struct rule *rule, const struct record_sample *sample) {
    const struct sensor *sensor = rule->sensor;
    CLEANUP(buffer_release) struct buffer comm = {0};
    CLEANUP(json_object_putp)
    json_object *fields = tracepoint_decode(sensor->tracepoint, sample->raw, sample->raw_bytes);
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/comm", sample->tid);
    bool has_name = buffer_read_file(&comm, AT_FDCWD, path, KIB) == 0 && comm.size > 1;
    rule_sense(rule, 0, "%s in %.*s (tid %u): %s", rule->config.event.name,
               has_name ? (int)comm.size - 1 : COMM_BYTES,
               has_name ? (char *)comm.data : "a thread", sample->tid,
               json_serialize(fields) ?: "");
}

static bool visit(void *context, struct perf_event_header header, const void *body,
                  size_t depth UNUSED) {
    struct rule *rule = context;
    struct sensor *sensor = rule->sensor;
    struct record_sample sample;
    if (!sensor->is_resting && header.type == PERF_RECORD_SAMPLE &&
        record_parse_sample(perf_layout(&sensor->attributes), body, header.size - sizeof header,
                            &sample) == 0) {
        switch_all(sensor, false);
        timer_arm(rule->timer, SENSOR_INTERVAL_NS);
        report(rule, &sample);
    }
    return true;
}

static void read_all(struct sensor *sensor) {
    for (int cpu = 0; cpu < sensor->cpu_limit; cpu++) {
        if (sensor->watches[cpu].source)
            ring_read_forward(&sensor->watches[cpu].ring, &sensor->reader);
    }
}

static int on_ready(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
                    void *rule) {
    read_all(((struct rule *)rule)->sensor);
    return 0;
}

static void close_cpu(struct watch *watch) {
    watch->source = sd_event_source_disable_unref(watch->source);
    if (watch->ring.page)
        ring_release(&watch->ring);
}

static int open_cpu(struct rule *rule, int cpu, struct error *error) {
    struct sensor *sensor = rule->sensor;
    struct watch *watch = &sensor->watches[cpu];
    const struct event *event = &rule->config.event;
    CLEANUP(closep) int fd = perf_open(sensor->attributes, cpu);
    if (fd < 0)
        return fd == -ENODEV ? 0 : perf_explain_open(fd, event->name, error);
    if (*event->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, event->filter) < 0)
        return error_set(error, -EINVAL,
                         "the kernel refuses the filter '%.300s'. The fields are in "
                         "/sys/kernel/tracing/events/%s/format",
                         event->filter, event->tracepoint);
    int r = ring_map(&watch->ring, take_fd(&fd), MAX(RING_BYTES, (size_t)getpagesize()), false)
                ?: ring_start(&watch->ring);
    // Edge-triggered, since the ring of a CPU that has gone offline reports a hang-up for ever.
    r = r
            ?: sd_event_add_io(rule->loop, &watch->source, watch->ring.fd, EPOLLIN | EPOLLET,
                               on_ready, rule);
    if (r >= 0)
        return 0;
    close_cpu(watch);
    return error_set(error, r, "can't watch '%s': %s", event->name, strerror(-r));
}

// An event dies silently with its CPU, and stays dead when that is back.
static bool is_alive(const struct watch *watch) {
    uint64_t enabled_ns = perf_enabled_ns(watch->ring.fd);
    return perf_enabled_ns(watch->ring.fd) != enabled_ns;
}

static int renew_cpus(struct rule *rule, struct error *error) {
    struct sensor *sensor = rule->sensor;
    struct cpu_list online = {.count = 0};
    int r = 0;
    (void)cpu_list_read("online", &online);
    for (int cpu = 0; cpu < sensor->cpu_limit; cpu++) {
        struct watch *watch = &sensor->watches[cpu];
        if (watch->source && !is_alive(watch))
            close_cpu(watch);
        if (!watch->source && online.has[cpu])
            r = open_cpu(rule, cpu, error) ?: r;
    }
    timer_arm(rule->timer, CPU_CHECK_INTERVAL_NS);
    return r;
}

static void tick(struct rule *rule) {
    struct sensor *sensor = rule->sensor;
    struct error error;
    if (sensor->is_resting) {
        read_all(sensor);
        switch_all(sensor, true);
    }
    snprintf(rule->trouble, sizeof rule->trouble, "%.120s",
             renew_cpus(rule, &error) < 0 ? error.text : "");
}

static int open_event(struct rule *rule, struct error *error) {
    struct sensor *sensor = rule->sensor;
    struct event event = rule->config.event;
    struct cpu_list possible;
    CLEANUP(closep) int tracefs_fd = tracefs_open();
    event.call_graph = CALL_GRAPH_NO;
    event.period = event.period ?: 1;
    sensor->attributes = perf_sample_attributes(&event);
    sensor->attributes.write_backward = 0;
    sensor->attributes.wakeup_watermark = 1;
    sensor->reader.visit = visit;
    sensor->reader.context = rule;
    int r =
        MIN(tracefs_fd, 0) ?: tracepoint_load(tracefs_fd, event.tracepoint, &sensor->tracepoint);
    r = r ?: cpu_list_read("possible", &possible);
    if (r == 0 && !(sensor->watches = calloc((size_t)possible.limit, sizeof *sensor->watches)))
        r = -ENOMEM;
    if (r != 0)
        return error_set(error, r, "can't watch '%s': %s", event.name, strerror(-r));
    sensor->cpu_limit = possible.limit;
    return renew_cpus(rule, error);
}

static void close_event(struct rule *rule) {
    struct sensor *sensor = rule->sensor;
    for (int cpu = 0; cpu < sensor->cpu_limit; cpu++)
        close_cpu(&sensor->watches[cpu]);
    free(sensor->watches);
    tracepoint_free(sensor->tracepoint);
}

const struct sensor_type sensor_event = {sizeof(struct sensor), open_event, tick, close_event};
