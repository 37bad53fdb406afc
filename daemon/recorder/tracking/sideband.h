// The forward rings with everything that changes what an address or a thread id means. They are
// never paused. Their records become a queue of changes, which the pipeline replays in time order.
#pragma once

#include "core/base/error.h"
#include "core/base/table.h"
#include "core/process/procfs.h"
#include "core/process/ranges.h"
#include "daemon/recorder/tracking/files.h"

#define TASK_COMM_BYTES 16

enum change_kind {
    CHANGE_MAP,
    CHANGE_COMM,
    CHANGE_EXEC,
    CHANGE_IDENTITY,   // Read from /proc just after the exec at time_ns.
    CHANGE_JIT_FOLDER, // The /tmp of a process that has mapped anonymous code at time_ns.
    CHANGE_FORK,
    CHANGE_EXIT,
    CHANGE_KERNEL_CODE,
    CHANGE_GAP, // Changes from time_ns to range.end may be missing.
};

struct change {
    uint64_t time_ns;
    uint64_t order;
    enum change_kind kind;
    uint32_t pid;
    uint32_t tid;
    uint32_t parent_pid;
    uint32_t parent_tid;
    uint32_t namespace_pid;
    int folder_fd; // Owned, in CHANGE_JIT_FOLDER alone.
    char comm[TASK_COMM_BYTES];
    struct range range; // It holds a count of its owner.
    void *data;         // Owned: the identity, or the kernel code's name, NULL if it went away.
};

void change_release(struct change *change);

struct sideband;

int sideband_new(int proc_fd, int nudge_fd, struct sideband **sideband, struct error *error);
// Returns false, and frees nothing, if the opener is stuck.
bool sideband_free(struct sideband *sideband);

struct opener *sideband_opener(struct sideband *sideband);
struct files *sideband_files(struct sideband *sideband);
int sideband_cpu_limit(const struct sideband *sideband);

// Does nothing if the CPU has its ring already.
int sideband_open_cpu(struct sideband *sideband, int cpu, struct error *error);
void sideband_close_cpu(struct sideband *sideband, int cpu);
bool sideband_is_alive(struct sideband *sideband, int cpu);

void sideband_report_gap(struct sideband *sideband, uint64_t start_ns);
void sideband_check_opener(struct sideband *sideband);

// Reads the rings, and moves every queued change to the end of CHANGES, in no order.
void sideband_take(struct sideband *sideband, struct table *changes);
