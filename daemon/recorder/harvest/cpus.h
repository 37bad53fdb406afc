// Which rings are running, CPU by CPU: the side-band's, and those of the current feeds. It follows
// CPUs that come and go. Harvest's.
#pragma once

#include "core/perf/hotplug.h"
#include "daemon/recorder/harvest/feed_set.h"
#include "daemon/recorder/tracking/sideband.h"

struct cpu_state {
    bool has_written; // Since the last check.
    uint64_t alive_ns;
};

struct cpus {
    struct hotplug hotplug;
    struct cpu_state *states;
    int epoll_fd; // Borrowed. Rings that wake their reader are added to it.
    struct tracking *tracking;
    struct sideband *sideband;
    struct feed_set *feeds; // NULL until the first are started.
    uint64_t checked_ns;
};

// Starts the side-band on every CPU.
int cpus_init(struct cpus *cpus, struct tracking *tracking, struct sideband *sideband, int epoll_fd,
              struct error *error);
void cpus_release(struct cpus *cpus);

// Starts their rings. cpus->feeds and its rings are left as they are.
int cpus_start_feeds(struct cpus *cpus, struct feed_set *feeds, struct error *error);
// Makes them the current feeds, after the old ones have been read for the last time.
void cpus_adopt_feeds(struct cpus *cpus, struct feed_set *feeds);

// Closes the rings of CPUs that have been offline, and opens those of CPUs that are online.
void cpus_check(struct cpus *cpus, uint64_t time_ns);
// Has the next check replace that CPU's rings.
void cpus_close(struct cpus *cpus, int cpu);

// Has FD wake the thread that waits on that epoll.
int cpus_watch(int epoll_fd, int fd);
