// Harvest's rings, CPU by CPU: opening them, and following CPUs that come and go.
#pragma once

#include "daemon/recorder/harvest/harvest.h"

struct harvest_cpu {
    bool is_open;
    bool has_written; // Since the last check.
    uint64_t alive_ns;
};

// Has FD wake the harvest thread.
int harvest_watch(struct harvest *harvest, int fd, struct error *error);

// Both leave the rings NOT_READY, and give -ENODEV if the CPU is offline.
int harvest_open_ring(struct harvest *harvest, struct source *source, int cpu, struct error *error);
int harvest_open_cpu(struct harvest *harvest, int cpu, struct error *error);
int harvest_start_cpu(struct harvest *harvest, int cpu);
void harvest_close_cpu(struct harvest *harvest, int cpu);

// Closes the rings of CPUs that have been offline, and opens those of CPUs that are online.
void harvest_check_cpus(struct harvest *harvest, uint64_t time_ns);
