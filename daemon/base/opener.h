// The opener: the thread for everything that can hang on someone else's mount or process. When it
// does hang, another takes its place, and that owner's jobs for that resource are refused until it
// is back. No owner can have more than a few threads stuck. Any thread may call these functions.
//
// Between jobs it reads the side-band rings, so that a new file is opened without a second wake-up.
#pragma once

#include "daemon/base/clock.h"

#define OPENER_WAIT_NS NS_PER_SEC         // How long anyone should wait for one job.
#define OPENER_STUCK_NS (250 * NS_PER_MS) // After this, a thread is replaced.

struct opener;

// What a job can hang on.
enum resource_kind {
    RESOURCE_NONE,
    RESOURCE_DISK,    // By device. A tenant's stuck mounts never cost it these.
    RESOURCE_MOUNT,   // By device: FUSE, NFS and the like.
    RESOURCE_PROCESS, // By pid: its memory, or the lock on its mappings.
    RESOURCE_TMP,     // These two go by tenant, since the mounts on the way are not known.
    RESOURCE_DEBUG_FILES,
    RESOURCE_CGROUPS, // The kernel's one lock for them all.
};

// On whose behalf a job runs. Zero is nobody's.
struct job_owner {
    uint32_t tenant;
    uint32_t group;
};

struct resource {
    enum resource_kind kind;
    uint64_t id;
    struct job_owner owner;
};

struct resource resource_of_device(uint64_t device, struct job_owner owner);

// Part of a larger structure, which must hold all that `run` touches: a job may outlive its caller.
struct job {
    void (*run)(struct job *job); // Not called if the job is refused.
    void (*destroy)(struct job *job);
    struct resource resource;
    bool is_urgent;   // Goes ahead of those that are not.
    bool is_optional; // Nobody waits for it once it is stuck.
    bool must_run;    // It is put off where another would be refused.

    // Under the opener's lock.
    int references;
    bool is_done;
    bool is_stuck;
    struct job *prev;
    struct job *next;
};

struct opener_settings {
    clock_reader *now;
    // Called before each job, and whenever a watched descriptor is ready.
    void (*poll)(void *context);
    void *context;
};

int opener_new(struct opener_settings settings, struct opener **opener);
// Returns false, and frees nothing, if a thread is still stuck: then what jobs use must stay too.
bool opener_free(struct opener *opener);

int opener_watch(struct opener *opener, int fd);
// Calls `poll` now, on this thread.
void opener_poll(struct opener *opener);
// For a while, polls as promptly as it can, whatever that costs.
void opener_alert(struct opener *opener);

// Gives the job away.
void opener_post(struct opener *opener, struct job *job);
// Keeps a reference, for opener_wait and then opener_drop.
void opener_submit(struct opener *opener, struct job *job);
// Whether the job is over, so that its results may be read.
bool opener_wait(struct opener *opener, struct job *job, uint64_t deadline_ns);
void opener_drop(struct opener *opener, struct job *job);

// For a running job that is about to touch another resource. If this returns false, it must not.
bool opener_enter(struct resource resource);

// Replaces the thread if it is stuck.
void opener_check(struct opener *opener);
// Closing a file can hang too.
void opener_close(struct opener *opener, int fd, struct resource resource);
