// CPU=: of the host as a share of all its CPUs, and of a unit as a share of one.
#include "daemon/base/mailbox.h"
#include "daemon/rules/sensor.h"

#include <fcntl.h>

struct cpu {
    int fd;
    uint64_t read_ns; // 0: no reading to compare with.
    uint64_t busy;
    uint64_t total;
};

static void parse_host(char *text, struct cpu *cpu) {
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
        cpu->total += ticks;
        cpu->busy += field == IDLE || field == IOWAIT ? 0 : ticks;
    }
}

static struct cpu take_reading(struct rule *rule, int fd) {
    struct cpu cpu = {fd, now_ns()};
    char text[256];
    if (!sensor_read(fd, text, sizeof text)) {
        // The unit has stopped, and may be back with a new cgroup.
        closep(&cpu.fd);
        cpu.fd = *rule->config.unit ? cgroup_open(rule, "cpu.stat", O_RDONLY)
                                    : open("/proc/stat", O_RDONLY | O_CLOEXEC);
    }
    if (!*text && !sensor_read(cpu.fd, text, sizeof text)) {
        cpu.read_ns = 0;
    } else if (*rule->config.unit) {
        cpu.busy = text_number_after(text, "usage_usec ");
        cpu.total = cpu.read_ns / NS_PER_US;
    } else {
        parse_host(text, &cpu);
    }
    return cpu;
}

static void tick(struct rule *rule) {
    struct cpu *cpu = rule->sensor, before = *cpu;
    const char *unit = rule->config.unit;
    *cpu = take_reading(rule, cpu->fd);
    timer_arm(rule->timer, SENSOR_INTERVAL_NS);
    bool is_comparable = before.read_ns != 0 && cpu->read_ns != 0 && cpu->total > before.total &&
                         cpu->busy >= before.busy;
    uint64_t share =
        is_comparable ? (cpu->busy - before.busy) * 10000 / (cpu->total - before.total) : 0;
    if (share < rule->config.cpu_share)
        gate_clear(&rule->gate);
    else
        rule_sense(rule, cpu->read_ns - before.read_ns, "%s used %.0f%% of %s",
                   *unit ? unit : "the host", (double)share / 100, *unit ? "a CPU" : "its CPUs");
}

static int open_cpu(struct rule *rule, struct error *error) {
    struct cpu *cpu = rule->sensor;
    cpu->fd = -1;
    tick(rule);
    if (*rule->config.unit)
        return cgroup_check(error);
    return cpu->read_ns != 0 ? 0 : error_set(error, -EIO, "can't read /proc/stat. Mount /proc");
}

static void close_cpu(struct rule *rule) {
    closep(&((struct cpu *)rule->sensor)->fd);
}

const struct sensor_type sensor_cpu = {sizeof(struct cpu), open_cpu, tick, close_cpu};
