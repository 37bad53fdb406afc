// CheckpointSec=: when the history is written to disk, and what becomes of a checkpoint whose
// daemon is gone.
#pragma once

#include "daemon/base/background.h"
#include "daemon/recorder/pipeline/capture.h"
#include "daemon/snapshots/folder/checkpoint.h"

struct daemon;

struct checkpoints {
    struct checkpoint files; // The chore's, while `is_busy`.
    sd_event_source *timer;
    struct capture capture;
    struct chore chore;
    char folder[PATH_MAX];
    bool is_busy;
    bool is_capturing;
    bool is_due;    // Again, as soon as the chore is back.
    bool may_exist; // On disk.
    bool is_recovering;
    uint64_t written_ns;  // Unix time, or 0.
    struct error failure; // Empty while writes succeed.
};

// Also turns abandoned checkpoints into snapshots, whatever the configuration says.
int checkpoints_start(struct daemon *daemon);
// After a reload, and when the daemon begins to stop, which removes the checkpoint.
void checkpoints_update(struct daemon *daemon);
void checkpoints_release(struct checkpoints *checkpoints);

// In recovery.c.
void recovery_start(struct daemon *daemon);
