// Pressure=: the share of time in which tasks were stalled. A PSI trigger wakes the sensor, which
// then measures once a second for as long as the share stays high. Where it may not set a trigger,
// as in a cgroup of root's, it measures all the time.
#include "daemon/base/clock.h"
#include "daemon/rules/cgroup.h"
#include "daemon/rules/sensor.h"

#include <fcntl.h>

// The shortest that needs no privilege.
#define WINDOW_US UINT64_C(2000000)

// The main thread's.
struct pressure {
    int fd;
    sd_event_source *trigger;
    uint64_t read_ns;
    uint64_t total_us;
    double average; // The kernel's, over 10 seconds.
    bool is_measuring;
};

static const char *kind_of(const struct rule *rule) {
    return rule->config.pressure.is_full ? "full" : "some";
}

static void close_pressure(struct rule *rule) {
    struct pressure *pressure = rule->sensor;
    pressure->trigger = sd_event_source_disable_unref(pressure->trigger);
    closep(&pressure->fd);
}

static bool take_reading(struct rule *rule) {
    struct pressure *pressure = rule->sensor;
    char text[256];
    if (!sensor_read(pressure->fd, text, sizeof text))
        return false;
    const char *line = strstr(text, kind_of(rule));
    if (!line)
        return false;
    pressure->read_ns = now_ns();
    pressure->total_us = text_number_after(line, "total=");
    const char *first_value = strchr(line, '=');
    pressure->average = first_value ? strtod(first_value + 1, NULL) : 0;
    return true;
}

static void report(struct rule *rule, uint64_t span_ns, const char *bound, uint64_t share) {
    const struct rule_config *config = &rule->config;
    rule_sense(rule, span_ns, "%s pressure (%s) of %s was %s%.1f%%, and %.1f%% over 10 s",
               config->pressure.resource, kind_of(rule), *config->unit ? config->unit : "the host",
               bound, (double)share / 100, ((struct pressure *)rule->sensor)->average);
}

static uint64_t threshold_us(const struct rule *rule) {
    return WINDOW_US * rule->config.pressure.share / RULE_WHOLE_SHARE;
}

static int on_trigger(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events,
                      void *context) {
    struct rule *rule = context;
    struct pressure *pressure = rule->sensor;
    uint64_t before_us = pressure->total_us;
    if (pressure->is_measuring && !(events & EPOLLERR))
        return 0;
    // The kernel can count all stalls since boot into a new trigger's first window.
    if ((events & EPOLLERR) || !take_reading(rule))
        close_pressure(rule);
    else if (pressure->total_us - before_us >= threshold_us(rule))
        report(rule, 0, "over ", rule->config.pressure.share);
    pressure->is_measuring = true;
    timer_arm(rule->timer, SENSOR_INTERVAL_NS);
    return 0;
}

static int open_file(struct rule *rule, int flags) {
    char name[48];
    const char *resource = rule->config.pressure.resource;
    if (*rule->config.unit) {
        snprintf(name, sizeof name, "%s.pressure", resource);
        return cgroup_open(rule, name, flags);
    }
    snprintf(name, sizeof name, "/proc/pressure/%s", resource);
    return open(name, flags | O_CLOEXEC);
}

static void attach(struct rule *rule) {
    struct pressure *pressure = rule->sensor;
    char request[48];
    int length = snprintf(request, sizeof request, "%s %ju %ju", kind_of(rule),
                          (uintmax_t)threshold_us(rule), (uintmax_t)WINDOW_US);
    close_pressure(rule);
    pressure->fd = open_file(rule, O_RDWR | O_NONBLOCK);
    if (pressure->fd < 0)
        pressure->fd = open_file(rule, O_RDONLY);
    else if (write(pressure->fd, request, (size_t)length + 1) > 0)
        (void)sd_event_add_io(rule->loop, &pressure->trigger, pressure->fd, EPOLLPRI, on_trigger,
                              rule);
    if (!take_reading(rule))
        close_pressure(rule);
}

static void tick(struct rule *rule) {
    struct pressure *pressure = rule->sensor;
    struct pressure before = *pressure;
    uint64_t share = 0;
    if (take_reading(rule))
        share = (pressure->total_us - before.total_us) * RULE_WHOLE_SHARE /
                MAX((pressure->read_ns - before.read_ns) / NS_PER_US, 1);
    else
        attach(rule);
    if (share < rule->config.pressure.share)
        gate_clear(&rule->gate);
    else
        report(rule, pressure->read_ns - before.read_ns, "", MIN(share, RULE_WHOLE_SHARE));
    pressure->is_measuring = !pressure->trigger || share >= rule->config.pressure.share;
    if (pressure->is_measuring)
        timer_arm(rule->timer, SENSOR_INTERVAL_NS);
}

static int open_pressure(struct rule *rule, struct error *error) {
    CLEANUP(closep) int host_fd = open("/proc/pressure/cpu", O_RDONLY | O_CLOEXEC);
    char text[8];
    ((struct pressure *)rule->sensor)->fd = -1;
    if (!sensor_read(host_fd, text, sizeof text))
        return error_set(error, -EOPNOTSUPP,
                         "this kernel does not track pressure. Boot it with psi=1");
    tick(rule);
    return *rule->config.unit ? cgroup_check(error) : 0;
}

const struct sensor_type sensor_pressure = {
    .size = sizeof(struct pressure), .open = open_pressure, .tick = tick, .close = close_pressure};
