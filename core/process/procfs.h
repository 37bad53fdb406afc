// What /proc says of a process. PROC_FD is a descriptor of /proc.
#pragma once

#include "core/base/buffer.h"

#define COMM_BYTES 64 // Kernel threads have names past the usual 15 bytes.
#define DELETED_SUFFIX " (deleted)"

struct procfs_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    bool executable;
    const char *path;
};

// Parses and overwrites the next line of a maps file. False at the end.
bool procfs_next_mapping(char **text, struct procfs_mapping *mapping);

// Who a process is. Allocated in one piece: free() it.
struct identity {
    uint32_t uid; // Effective.

    char unit[256];
    char container[65];
    char cgroup[];
};

// NULL if the process is gone.
struct identity *identity_read(int proc_fd, uint32_t pid);
struct identity *identity_parse(uint32_t uid, const char *cgroups);
struct identity *identity_copy(const struct identity *identity);

// The process's pid as it sees it, or 0.
uint32_t procfs_namespace_pid(int proc_fd, uint32_t pid);

// Reads /proc/PID/NAME, or /proc/PID/task/TID/NAME if TID is not 0.
int procfs_read(int proc_fd, uint32_t pid, uint32_t tid, const char *name, struct buffer *text);

// The numbers in /proc, or in /proc/PID/task if PID is not 0, as an array of uint32_t.
int procfs_list(int proc_fd, uint32_t pid, struct buffer *numbers);

struct procfs_stat {
    char comm[COMM_BYTES];
    char state;
    bool is_kernel_thread;
    uint32_t threads;
    uint64_t start_ns; // CLOCK_BOOTTIME, rounded down to a clock tick.
};

int procfs_parse_stat(const char *text, struct procfs_stat *stat);
