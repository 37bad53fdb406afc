// Reads the host's vital signs from /proc. For one thread's use.
#pragma once

#include "core/history/history.h"

enum vital {
    VITAL_CPU_BUSY,
    VITAL_CPU_STEAL,
    VITAL_RUN_QUEUE,
    VITAL_PSI_CPU,
    VITAL_PSI_MEMORY,
    VITAL_PSI_IO,
    VITAL_MEMORY_AVAILABLE,
    VITAL_SWAPPED_PAGES,
    VITAL_MAJOR_FAULTS,
    VITAL_DISK_BUSY,
    VITAL_OOM_KILLS,
    VITAL_COUNT
};

struct vitals_reading {
    uint64_t time_ns;
    uint64_t duration_ns;
    bool has[VITAL_COUNT];
    uint64_t values[VITAL_COUNT];
};

struct vitals;

// Takes the first readings. Files that PROC_FD lacks are skipped. NULL if memory runs out.
struct vitals *vitals_new(int proc_fd, uint64_t time_ns);
void vitals_free(struct vitals *vitals);

// When the last reading was taken.
uint64_t vitals_time_ns(const struct vitals *vitals);
// For the time since then.
struct vitals_reading vitals_read(struct vitals *vitals, uint64_t time_ns);

void vitals_store(const struct vitals_reading *reading, struct history *history);
