// Changes: everything that alters what an address or a thread id means. Any thread may queue one.
// The pipeline takes them, and replays them in time order with the samples.
#pragma once

#include "core/base/table.h"
#include "core/process/ranges.h"

#define TASK_COMM_BYTES 16

enum change_kind {
    CHANGE_MAP,
    CHANGE_MOVE, // mremap has put code of unknown origin at `range`.
    CHANGE_COMM,
    CHANGE_EXEC,
    CHANGE_IDENTITY,   // Read from /proc just after the exec at time_ns.
    CHANGE_JIT_FOLDER, // The /tmp of a process that has mapped anonymous code at time_ns.
    CHANGE_FORK,
    CHANGE_EXIT,
    CHANGE_KERNEL_CODE,
    CHANGE_UNMAPPED, // The file that owns `range` is no longer where a process had it.
    // From time_ns to end_ns, records may be missing:
    CHANGE_THREADS_LOST,  // of one process's threads and their names;
    CHANGE_MAPPINGS_LOST, // of its mappings;
    CHANGE_GAP,           // of any kind and any process.
};

struct change {
    uint64_t time_ns;
    uint64_t order; // Among those with the same time.
    enum change_kind kind;
    uint32_t pid;
    uint32_t tid;
    union {
        struct range range; // It holds a count of its owner.
        struct {
            uint32_t pid;
            uint32_t tid;
        } parent;
        struct {
            int fd; // Owned.
            uint32_t namespace_pid;
        } folder;
        char comm[TASK_COMM_BYTES];
        uint64_t end_ns;
    };
    void *data; // Owned: the identity, or the kernel code's name, which is NULL if it went away.
};

void change_release(struct change *change);

struct changes;

struct changes *changes_new(void);
void changes_free(struct changes *changes);

// Takes what CHANGE owns. If there is no room for it, that is a gap.
void changes_add(struct changes *changes, struct change change);
// Says that a record of PID's was left out. KIND is CHANGE_THREADS_LOST or CHANGE_MAPPINGS_LOST.
void changes_note_loss(struct changes *changes, enum change_kind kind, uint32_t pid,
                       uint64_t time_ns);
void changes_note_gap(struct changes *changes, uint64_t start_ns, uint64_t end_ns);

// Moves all of them to the end of OUT, in no order. Processes' losses end at TIME_NS.
void changes_take(struct changes *changes, struct table *out, uint64_t time_ns);
