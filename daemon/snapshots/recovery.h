// Turns the checkpoints of daemons that are gone into snapshots, whatever CheckpointSec= says. Each
// takes a background job of its own, one after the other.
#pragma once

#include "daemon/snapshots/snapshots.h"

// The main thread's.
struct recovery {
    struct snapshots *snapshots;
    const char *own_checkpoint; // Its name, which never changes. That one is left alone.
    bool is_running;
};

// Ends by having the folder's inventory taken.
void recovery_start(struct recovery *recovery);
