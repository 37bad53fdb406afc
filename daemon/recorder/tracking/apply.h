// What each kind of change does to the process table. For the pipeline's thread.
// Whatever the table has no memory or room for is left unknown, and is found by a later scan.
#pragma once

#include "daemon/recorder/tracking/changes.h"
#include "daemon/recorder/tracking/processes.h"

// Whether the change would alter what an address means to samples that hold its space.
bool apply_would_remap(const struct processes *table, const struct change *change);

// Takes what it needs out of CHANGE.
void apply_change(struct processes *table, struct change *change);
