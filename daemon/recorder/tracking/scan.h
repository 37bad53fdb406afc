// A scan: one process as /proc shows it. All are scanned at the start. Later, one is scanned when
// it is sampled and its records have been lost, or when it has unmapped a file.
// Reading a process's mappings can hang with that process, so a scan is a job for the opener.
#pragma once

#include "daemon/recorder/tracking/processes.h"
#include "daemon/recorder/tracking/tracking.h"

struct scan_thread {
    uint32_t tid;
    char comm[COMM_BYTES];
};

enum scan_outcome {
    SCAN_FAILED, // It says nothing of the process.
    SCAN_GONE,
    SCAN_FOUND,
};

// The opener's until the job is over, and then the pipeline's.
struct scan {
    struct job job;
    struct tracking *tracking;
    uint32_t pid;

    enum scan_outcome outcome;
    uint64_t start_ns;
    uint64_t end_ns;
    int64_t cost_ns; // Nominal, so that a slow machine's tenants are no worse off.
    struct procfs_stat stat;
    char *executable;
    struct identity *identity;
    struct tenant *tenant;
    struct space *space;  // NULL if the mappings could not be had.
    struct table threads; // struct scan_thread: the living ones.
};

// A job to submit, or NULL if memory runs out.
struct scan *scan_new(struct tracking *tracking, uint32_t pid);

// Whether the scan shows the same program, in the same process, as the table does.
bool scan_is_of(const struct scan *scan, const struct process *process);

// Puts what a scan found into the table. Unless that contradicts what the table had, it is taken as
// true from before the scan too.
void scan_adopt(struct scan *scan, struct processes *table);
