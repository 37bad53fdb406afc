// A label: who a thread was at the moment of a sample. The process table moves on while a sample
// waits for the resolver, and a label does not. The pipeline's.
#pragma once

#include "core/format/chunk.h"
#include "daemon/recorder/tracking/processes.h"

#define LABEL_SLOTS 1024

struct label {
    int references;
    uint32_t pid;
    uint32_t tid;
    uint32_t uid;
    uint64_t thread_version;
    uint64_t process_version;
    const char *comm;
    const char *process;
    const char *executable;
    const char *cgroup;
    const char *unit;
    const char *container;

    // Where the chunk writer last put it.
    uint64_t chunk_serial;
    uint32_t chunk_row;
    char text[];
};

// The labels of recently sampled threads.
struct labels {
    struct label *slots[LABEL_SLOTS];
};

void labels_release(struct labels *labels);

// A reference, or NULL if memory runs out. THREAD may be NULL. NAME is for when it has none.
struct label *labels_get(struct labels *labels, uint32_t pid, uint32_t tid,
                         const struct thread *thread, const char *name);
void label_unref(struct label *label);
