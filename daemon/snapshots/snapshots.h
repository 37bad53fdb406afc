// From triggers to files. One snapshot is captured at a time, and one is saved at a time. Triggers
// that come due meanwhile share the next one, if they ask for the same, so each file holds all up
// to each of its triggers. A streamed snapshot never waits for the folder.
#pragma once

#include "daemon/snapshots/folder/inventory.h"
#include "daemon/snapshots/trigger.h"

struct daemon;

struct snapshots {
    struct trigger *waiting;
    size_t waiting_count;
    sd_event_source *timer; // For the next trigger with a delay.
    bool is_capturing;
    bool is_saving;
    // Taken after each save, so that the next need not read the folder first.
    struct inventory inventory;
    bool is_listing;
    bool is_listing_due;

    uint64_t saved;
    uint64_t streamed;
    uint64_t failed;
    json_object *last; // The description of the last one saved.
};

int snapshots_start(struct daemon *daemon);

// Copies TRIGGER. Its call is answered in any case.
void snapshots_trigger(struct daemon *daemon, const struct trigger *trigger);
// Begins what is due. Once the daemon is stopping, delays are cut short.
void snapshots_advance(struct daemon *daemon);

// Counts and logs a file that has been saved, and runs OnSnapshot=.
void snapshots_announce(struct daemon *daemon, json_object *description);
void snapshots_take_inventory(struct daemon *daemon);

// Fails the triggers that are still waiting.
void snapshots_release(struct snapshots *snapshots);
