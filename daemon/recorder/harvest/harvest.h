// The thread that reads the sample rings as they fill, pauses and drains them for a snapshot, and
// follows CPUs that come and go. It waits for no other thread.
#pragma once

#include "daemon/config/config.h"
#include "daemon/recorder/harvest/feed.h"
#include "daemon/recorder/tracking/sideband.h"
#include "daemon/sources/waits/waits.h"

#define HARVEST_MAX_SOURCES (CONFIG_MAX_EVENTS + 2)

struct harvest_links {
    struct arena *arena;
    struct sideband *sideband;
    int proc_fd;
    int nudge_fd; // A timerfd that asks for an early round.
    // Called on the harvest thread. It takes the round.
    void (*deliver)(void *context, struct round *round);
    void *context;
};

struct harvest {
    struct harvest_links links;
    struct source *sources[HARVEST_MAX_SOURCES]; // Fixed from harvest_new on.
    size_t source_count;
    struct waits waits;
    atomic_uint_fast64_t round_ns; // When the last round was made.

    struct mailbox mailbox;
    int epoll_fd;
    pthread_t thread;
    bool running;
    bool stopping;
    bool is_idle; // In the last round.
    uint64_t interval_ns;
    uint64_t checked_ns;
    int cpu_limit;
    struct harvest_cpu *cpus;
    struct vitals *vitals;
    struct source_reader reader;
    struct task task; // For the pipeline, which frees a stopped harvest after its last round.
};

// Opens the rings, which stay NOT_READY until harvest_start.
int harvest_new(const struct recorder_config *config, struct harvest_links links,
                struct harvest **harvest, struct error *error);
int harvest_start(struct harvest *harvest, struct error *error);
// Delivers a last round and closes the rings. Rounds point to the sources until they are freed.
void harvest_stop(struct harvest *harvest);
void harvest_free(struct harvest *harvest);
DEFINE_CLEANUP(struct harvest, harvest_free)

// Has ROUND, which carries a capture, filled from paused rings and delivered.
void harvest_drain(struct harvest *harvest, struct round *round);
