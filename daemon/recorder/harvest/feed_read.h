// Reads a feed's rings into a round, and accounts for every sample that did not make it.
// For the harvest thread.
#pragma once

#include "daemon/recorder/harvest/feed.h"

struct feed_reader {
    struct ring_reader ring;
    struct arena_writer writer; // A block is filled across rounds.
    struct round *round;
};

// Up to the ring's mark.
void feed_read(struct feed *feed, int cpu, struct feed_reader *reader);
// All that it holds, with the ring paused for *PAUSE_NS.
int feed_drain(struct feed *feed, int cpu, struct feed_reader *reader, uint64_t *pause_ns);
