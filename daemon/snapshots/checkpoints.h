// CheckpointSec=: when the history is written to disk, and when that copy is removed. One write or
// removal is under way at a time.
#pragma once

#include "daemon/base/background.h"
#include "daemon/recorder/recorder.h"
#include "daemon/snapshots/folder/checkpoint.h"

// The main thread's, except as noted. Set the first four members, and zero the rest.
struct checkpoints {
    struct background *background;
    struct recorder *recorder;
    const struct snapshots_config *config; // The one in force, which a reload changes.
    bool may_exist;                        // On disk, perhaps from the last run with this history.

    // While `is_busy`, these belong to the recorder and then to the job's thread.
    struct capture capture;
    struct checkpoint files; // But its name never changes.
    char folder[PATH_MAX];

    struct background_job job;
    sd_event_source *timer;
    bool is_busy;
    bool is_capturing;
    bool is_removal_due; // As soon as the job is back.
    bool is_stopping;
    uint64_t written_ns;  // Unix time, or 0.
    struct error failure; // Empty while writes succeed.
};

int checkpoints_start(struct checkpoints *checkpoints);
// After a reload.
void checkpoints_update(struct checkpoints *checkpoints);
// Removes the checkpoint.
void checkpoints_stop(struct checkpoints *checkpoints);
void checkpoints_release(struct checkpoints *checkpoints);
