// CPU=: of the host as a share of all its CPUs, and of a unit as a share of one.
#include "daemon/base/clock.h"
#include "daemon/rules/cgroup.h"
#include "daemon/rules/sensor.h"

#include <fcntl.h>

// Both figures are in ticks for the host, and in microseconds for a unit.
struct reading {
    uint64_t time_ns; // 0: there is none.
    uint64_t busy;
    uint64_t total;
};

// The main thread's.
struct cpu {
    int fd;
    struct reading last;
};

static void parse_host(char *text, struct reading *reading) {
    enum {
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IOWAIT,
        IRQ,
        SOFTIRQ,
        STEAL,
        FIELDS
    };
    char *at = text + strlen("cpu");
    for (int field = 0; field < FIELDS; field++) {
        uint64_t ticks = strtoull(at, &at, 10);
        reading->total += ticks;
        if (field != IDLE && field != IOWAIT)
            reading->busy += ticks;
    }
}

static int open_figures(struct rule *rule) {
    if (*rule->config.unit)
        return cgroup_open(rule, "cpu.stat", O_RDONLY);
    return open("/proc/stat", O_RDONLY | O_CLOEXEC);
}

static struct reading take_reading(struct rule *rule) {
    struct cpu *cpu = rule->sensor;
    char text[256];
    if (!sensor_read(cpu->fd, text, sizeof text)) {
        // The unit has stopped, and may be back with a new cgroup.
        closep(&cpu->fd);
        cpu->fd = open_figures(rule);
        if (!sensor_read(cpu->fd, text, sizeof text))
            return (struct reading){0};
    }
    struct reading reading = {.time_ns = now_ns()};
    if (*rule->config.unit) {
        reading.busy = text_number_after(text, "usage_usec ");
        reading.total = reading.time_ns / NS_PER_US;
    } else {
        parse_host(text, &reading);
    }
    return reading;
}

// 0 if the two can't be compared.
static uint64_t share_between(struct reading before, struct reading after) {
    if (before.time_ns == 0 || after.total <= before.total || after.busy < before.busy)
        return 0;
    return (after.busy - before.busy) * RULE_WHOLE_SHARE / (after.total - before.total);
}

static void tick(struct rule *rule) {
    struct cpu *cpu = rule->sensor;
    const char *unit = rule->config.unit;
    struct reading before = cpu->last;
    cpu->last = take_reading(rule);
    timer_arm(rule->timer, SENSOR_INTERVAL_NS);
    uint64_t share = share_between(before, cpu->last);
    if (share < rule->config.cpu_share)
        gate_clear(&rule->gate);
    else
        rule_sense(rule, cpu->last.time_ns - before.time_ns, "%s used %.0f%% of %s",
                   *unit ? unit : "the host", (double)share / 100, *unit ? "a CPU" : "its CPUs");
}

static int open_cpu(struct rule *rule, struct error *error) {
    struct cpu *cpu = rule->sensor;
    cpu->fd = -1;
    tick(rule);
    if (*rule->config.unit)
        return cgroup_check(error);
    if (cpu->last.time_ns == 0)
        return error_set(error, -EIO, "can't read /proc/stat. Mount /proc");
    return 0;
}

static void close_cpu(struct rule *rule) {
    closep(&((struct cpu *)rule->sensor)->fd);
}

const struct sensor_type sensor_cpu = {
    .size = sizeof(struct cpu), .open = open_cpu, .tick = tick, .close = close_cpu};
