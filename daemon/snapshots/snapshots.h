// From triggers to files. One snapshot is captured at a time, and one is saved at a time. Triggers
// that come due meanwhile share the next one, if they ask for the same, so each file holds all up
// to each of its triggers. A streamed snapshot never waits for the folder.
#pragma once

#include "daemon/base/background.h"
#include "daemon/recorder/recorder.h"
#include "daemon/snapshots/folder/inventory.h"
#include "daemon/snapshots/queue.h"

// Both are called on the main thread.
struct snapshots_handlers {
    void (*saved)(void *context, const struct snapshot_info *info);
    void (*failed)(void *context, const char *failure);
    void *context;
};

// The main thread's. Set the first four members, and zero the rest.
struct snapshots {
    struct background *background;
    struct recorder *recorder;
    const struct snapshots_config *config; // The one in force, which a reload changes.
    struct snapshots_handlers handlers;

    struct trigger_queue queue;
    sd_event_source *timer; // For the next trigger with a delay.
    bool is_capturing;
    bool is_saving;
    bool is_stopping;
    // Taken after each save, so that the next need not read the folder first.
    struct inventory inventory;
    bool is_listing;
    bool is_listing_stale; // The folder has changed since that listing began.

    uint64_t saved_count;
    uint64_t streamed_count;
    uint64_t failed_count;
    struct snapshot_info *last_saved;
};

int snapshots_start(struct snapshots *snapshots);

// Copies TRIGGER. Its caller is answered in any case.
void snapshots_trigger(struct snapshots *snapshots, const struct trigger *trigger);

// Counts and logs a file that has been saved, and tells the handler.
void snapshots_announce(struct snapshots *snapshots, const struct snapshot_info *info);
void snapshots_take_inventory(struct snapshots *snapshots);

// Refuses new triggers, and cuts the delays of the waiting ones short.
void snapshots_stop(struct snapshots *snapshots);
// Fails the triggers that are still waiting.
void snapshots_release(struct snapshots *snapshots);
