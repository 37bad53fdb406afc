// Learns processes from /proc: at the start, and whenever side-band records were lost.
// Reading a process's mappings can hang with that process, so each is a job for the opener.
#pragma once

#include "daemon/recorder/tracking/processes.h"

struct scan_thread {
    uint32_t tid;
    char comm[COMM_BYTES];
};

struct scan {
    struct job job;
    int proc_fd;
    struct files *files;
    uint32_t pid;

    bool found;
    uint64_t start_ns;
    uint64_t end_ns;
    struct procfs_stat stat;
    char *executable;
    struct identity *identity;
    struct ranges ranges;
    struct table threads; // struct scan_thread: the living ones.
};

// Submits the job. Wait for it and drop it through the opener.
struct scan *scan_start(struct sideband *sideband, int proc_fd, uint32_t pid);

// Puts what a finished scan found into the table, as true from the process's start on unless it
// contradicts what the table had.
int scan_adopt(struct scan *scan, struct processes *table);
