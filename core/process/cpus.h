#pragma once

#include "core/format/chunk.h"

struct cpu_list {
    bool has[CHUNK_MAX_CPUS];
    int count;
    int limit; // One past the highest.
};

// Reads a list like "0-3,8" from /sys/devices/system/cpu/NAME.
int cpu_list_read(const char *name, struct cpu_list *list);
