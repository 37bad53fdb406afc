// What watches one rule's condition.
#pragma once

#include "core/base/text.h"
#include "daemon/base/timer.h"
#include "daemon/rules/gate.h"

#define SENSOR_INTERVAL_NS NS_PER_SEC

struct rule {
    struct daemon *daemon;
    sd_event *loop;
    struct rule_config config;
    void *sensor;           // Zeroed, of its type's size.
    sd_event_source *timer; // For the sensor to arm. It calls `tick`.
    char trouble[128];      // Why the condition can't be seen just now, or empty.

    struct gate gate;
    uint64_t held_back;
    uint64_t counted_ns; // The start of the last spell that was held back.
    uint64_t fired_wall_ns;
    char measurement[256]; // At the last firing.
};

struct sensor_type {
    size_t size;
    int (*open)(struct rule *rule, struct error *error);
    void (*tick)(struct rule *rule);
    void (*close)(struct rule *rule); // Also after `open` has failed. May be NULL.
};

extern const struct sensor_type sensor_cpu, sensor_pressure, sensor_event, sensor_oom;

// The condition has been met for the last SPAN_NS. The text says what was measured.
void rule_sense(struct rule *rule, uint64_t span_ns, const char *format, ...) PRINTF(3, 4);

// In cgroup.c.

// Fails without the unified hierarchy.
int cgroup_check(struct error *error);
// Opens FILE in the cgroup of the rule's unit. If it can't, it says so in rule->trouble.
int cgroup_open(struct rule *rule, const char *file, int flags);

// Reads the start of a file in /proc or /sys again, as a string.
static inline bool sensor_read(int fd, char *text, size_t size) {
    ssize_t count = pread(fd, text, size - 1, 0);
    text[MAX(count, 0)] = 0;
    return count > 0;
}
