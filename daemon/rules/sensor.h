// What watches one rule's condition. A sensor runs on the main thread, so it reads only what the
// kernel answers by itself: no file that a disk, a server or another process's lock can hold up.
#pragma once

#include "core/base/text.h"
#include "daemon/base/timer.h"
#include "daemon/rules/rule.h"

#define SENSOR_INTERVAL_NS NS_PER_SEC

struct sensor_type {
    size_t size;
    int (*open)(struct rule *rule, struct error *error);
    void (*tick)(struct rule *rule);
    void (*close)(struct rule *rule); // Also after `open` has failed.
};

// Each is in the file of its name.
extern const struct sensor_type sensor_cpu, sensor_pressure, sensor_event, sensor_oom;

// Reads the start of a file in /proc or /sys again, as a string.
static inline bool sensor_read(int fd, char *text, size_t size) {
    ssize_t count = pread(fd, text, size - 1, 0);
    text[MAX(count, 0)] = 0;
    return count > 0;
}
