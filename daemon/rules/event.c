// Event=: a tracepoint, with a small ring on each CPU. After a hit it is switched off until the
// next second, so one that fires all the time costs next to nothing.
#include "core/perf/hotplug.h"
#include "core/perf/open.h"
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
    struct perf_ring_request request;
    struct tracepoint *tracepoint;
    struct hotplug hotplug;
    struct watch *watches; // One for each CPU.
    bool is_resting;
    struct ring_reader reader;
};

static void switch_all(struct sensor *sensor, bool is_on) {
    sensor->is_resting = !is_on;
    for (int cpu = 0; cpu < sensor->hotplug.cpu_limit; cpu++)
        if (sensor->watches[cpu].source)
            ioctl(sensor->watches[cpu].ring.fd,
                  is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

// Tenants are told apart by their user alone, since reading a cgroup can block.
static void report(struct rule *rule, const struct record_sample *sample) {
    const struct sensor *sensor = rule->sensor;
    CLEANUP(closep) int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    CLEANUP(freep) struct identity *identity = identity_read(proc_fd, sample->pid, false);
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(json_object_putp)
    json_object *fields = tracepoint_decode(sensor->tracepoint, sample->raw, sample->raw_bytes);
    const char *fields_text = json_serialize(fields);
    char comm[COMM_BYTES] = "a thread";
    procfs_read_comm(proc_fd, sample->pid, sample->tid, comm, &text);
    struct tenant_id tenant = tenant_id_of_user(identity ? identity->uid : 0);
    rule_sense_for(rule, identity && identity->uid != 0 ? &tenant : NULL, 0,
                   "%s in %s (tid %u): %s", rule->config.event.name, comm, sample->tid,
                   fields_text ? fields_text : "");
}

static bool visit(void *context, struct perf_event_header header, const void *body,
                  size_t depth UNUSED) {
    struct rule *rule = context;
    struct sensor *sensor = rule->sensor;
    struct record_sample sample;
    if (!sensor->is_resting && header.type == PERF_RECORD_SAMPLE &&
        record_parse_sample(perf_layout(&sensor->request.attributes), body,
                            header.size - sizeof header, &sample) == 0) {
        switch_all(sensor, false);
        timer_arm(rule->timer, SENSOR_INTERVAL_NS);
        report(rule, &sample);
    }
    return true;
}

static void read_all(struct sensor *sensor) {
    for (int cpu = 0; cpu < sensor->hotplug.cpu_limit; cpu++) {
        if (sensor->watches[cpu].source)
            ring_read_forward(&sensor->watches[cpu].ring, &sensor->reader);
    }
}

static int on_ready(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
                    void *rule) {
    read_all(((struct rule *)rule)->sensor);
    return 0;
}

static void close_cpu(void *context, int cpu) {
    struct rule *rule = context;
    struct sensor *sensor = rule->sensor;
    struct watch *watch = &sensor->watches[cpu];
    watch->source = sd_event_source_disable_unref(watch->source);
    ring_release(&watch->ring);
}

static int open_cpu(void *context, int cpu, struct error *error) {
    struct rule *rule = context;
    struct sensor *sensor = rule->sensor;
    struct watch *watch = &sensor->watches[cpu];
    int r = perf_open_ring(&sensor->request, cpu, &watch->ring, error);
    if (r < 0)
        return r;
    r = ring_start(&watch->ring);
    // Edge-triggered, since the ring of a CPU that has gone offline reports a hang-up for ever.
    if (r == 0)
        r = sd_event_add_io(rule->loop, &watch->source, watch->ring.fd, EPOLLIN | EPOLLET, on_ready,
                            rule);
    if (r >= 0)
        return 0;
    close_cpu(rule, cpu);
    return error_set(error, r, "can't watch '%s': %s", rule->config.event.name, strerror(-r));
}

static bool is_alive(void *context, int cpu) {
    const struct rule *rule = context;
    const struct sensor *sensor = rule->sensor;
    return perf_is_alive(sensor->watches[cpu].ring.fd);
}

static int follow_cpus(struct rule *rule, struct error *error) {
    struct sensor *sensor = rule->sensor;
    timer_arm(rule->timer, CPU_CHECK_INTERVAL_NS);
    return hotplug_check(&sensor->hotplug, error);
}

static void tick(struct rule *rule) {
    struct sensor *sensor = rule->sensor;
    struct error error;
    if (sensor->is_resting) {
        read_all(sensor);
        switch_all(sensor, true);
    }
    if (follow_cpus(rule, &error) < 0)
        snprintf(rule->trouble, sizeof rule->trouble, "%.120s", error.text);
    else
        rule->trouble[0] = 0;
}

static struct perf_ring_request request_for(const struct event *configured) {
    struct event event = *configured;
    event.call_graph = CALL_GRAPH_NO;
    event.period = MAX(event.period, 1);
    struct perf_ring_request request = {.attributes = perf_sample_attributes(&event),
                                        .event = configured,
                                        .size_bytes = MAX(RING_BYTES, (size_t)getpagesize())};
    request.attributes.write_backward = 0;
    request.attributes.wakeup_watermark = 1;
    return request;
}

static int open_event(struct rule *rule, struct error *error) {
    static const struct hotplug_operations operations = {
        .open = open_cpu, .is_alive = is_alive, .close = close_cpu};
    struct sensor *sensor = rule->sensor;
    const struct event *event = &rule->config.event;
    sensor->request = request_for(event);
    sensor->reader.visit = visit;
    sensor->reader.context = rule;
    CLEANUP(closep) int tracefs_fd = tracefs_open();
    int r = tracefs_fd;
    if (tracefs_fd >= 0)
        r = tracepoint_load(tracefs_fd, event->tracepoint, &sensor->tracepoint);
    if (r < 0)
        return error_set(error, r, "can't watch '%s': %s", event->name, strerror(-r));
    r = hotplug_init(&sensor->hotplug, &operations, rule, error);
    if (r < 0)
        return r;
    sensor->watches = calloc((size_t)sensor->hotplug.cpu_limit, sizeof *sensor->watches);
    if (!sensor->watches)
        return error_set(error, -ENOMEM, "out of memory");
    return follow_cpus(rule, error);
}

static void close_event(struct rule *rule) {
    struct sensor *sensor = rule->sensor;
    for (int cpu = 0; cpu < sensor->hotplug.cpu_limit; cpu++)
        hotplug_close(&sensor->hotplug, cpu);
    hotplug_release(&sensor->hotplug);
    free(sensor->watches);
    tracepoint_free(sensor->tracepoint);
}

const struct sensor_type sensor_event = {
    .size = sizeof(struct sensor), .open = open_event, .tick = tick, .close = close_event};
