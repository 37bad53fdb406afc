// Stores blocked threads in a snapshot's annex, as waits that are still going on. They pass through
// the batch a few megabytes at a time. For the pipeline's thread.
#pragma once

#include "daemon/recorder/harvest/feed.h"
#include "daemon/sources/waits/blocked.h"

// ROUND has been stored, and the waits that ended in it are skipped. FEED is that of waits.
int blocked_store(struct blocked_threads *threads, const struct feed *feed,
                  const struct round *round, struct batch *batch, struct history *annex);
