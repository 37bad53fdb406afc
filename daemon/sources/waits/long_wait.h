// A wait that has passed a length that someone watches for.
#pragma once

#include "core/process/procfs.h"

struct long_wait {
    uint32_t pid;
    uint32_t tid;
    uint32_t uid; // UINT32_MAX if not known.
    char comm[COMM_BYTES];
    char process[COMM_BYTES];
    char unit[sizeof((struct identity){0}.unit)];
    char cgroup[256]; // Its start.
    uint64_t duration_ns;
    uint64_t length_ns; // The one that it has passed.
    bool is_ongoing;
};

typedef void long_wait_handler(void *context, const struct long_wait *wait);
