// Harvest: the thread that reads the sample rings as they fill, pauses and drains them for a
// snapshot, and follows CPUs that come and go. It waits for no other thread, and all of its state
// is its own. These functions are for the main thread.
#pragma once

#include "daemon/recorder/harvest/feed_set.h"
#include "daemon/recorder/tracking/sideband.h"

struct harvest;

// All borrowed.
struct harvest_links {
    struct arena *arena;
    struct tracking *tracking;
    struct sideband *sideband;
    const struct source_list *sources;
    int nudge_fd; // A timerfd that asks for an early round.
    // Called on the harvest thread. It takes the round.
    void (*deliver)(void *context, struct round *round);
    void *context;
};

// The side-band is on when this returns.
int harvest_new(struct harvest_links links, struct harvest **harvest, struct error *error);
// Delivers a last round first.
void harvest_free(struct harvest *harvest);

// Records FEEDS from now on, with no gap, and returns once it does. The feeds before them have then
// had their last round delivered. After an error, recording goes on as before.
int harvest_switch(struct harvest *harvest, struct feed_set *feeds, struct error *error);

// Has ROUND, which carries a capture, filled from paused rings and delivered.
void harvest_drain(struct harvest *harvest, struct round *round);
