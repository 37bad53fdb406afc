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

// Goes through /proc/TID/maps in little memory. It stops at the first error that VISIT returns.
int procfs_visit_mappings(int proc_fd, uint32_t tid,
                          int (*visit)(void *context, const struct procfs_mapping *mapping),
                          void *context);

// Who a process is. Allocated in one piece: free() it.
struct identity {
    uint32_t uid; // Effective.
    char unit[256];
    char container[65];
    char cgroup[];
};

// NULL if the process is gone. Reading the cgroup waits for a lock that any change of cgroups
// holds. Without WITH_CGROUP nothing blocks, and the cgroup is left empty.
struct identity *identity_read(int proc_fd, uint32_t pid, bool with_cgroup);
struct identity *identity_parse(uint32_t uid, const char *cgroups);
struct identity *identity_copy(const struct identity *identity);
size_t identity_memory_bytes(const struct identity *identity);

// The inode number of our own pid namespace, or 0.
uint32_t procfs_pid_namespace(int proc_fd);

// The process's pid as it sees it, or 0.
uint32_t procfs_namespace_pid(int proc_fd, uint32_t pid);

// Reads /proc/PID/NAME, or /proc/PID/task/TID/NAME if TID is not 0.
int procfs_read(int proc_fd, uint32_t pid, uint32_t tid, const char *name, struct buffer *text);

// A thread's name. TEXT is scratch space. False if it is gone.
bool procfs_read_comm(int proc_fd, uint32_t pid, uint32_t tid, char comm[COMM_BYTES],
                      struct buffer *text);

// Whether /proc has that thread or process. It can't block.
bool procfs_has(int proc_fd, uint32_t tid);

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
