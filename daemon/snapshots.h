// From triggers to files. One snapshot is made at a time. Triggers that arrive meanwhile share the
// next one, if they ask for the same span, so each file holds all up to each of its triggers.
#pragma once

#include "daemon/control.h"

#define TRIGGER_MAX_REASON_BYTES 1024

struct daemon;

struct trigger {
    const char *source; // As the header spells it: "request" or "signal".
    char reason[TRIGGER_MAX_REASON_BYTES + 1];
    uint64_t last_ns;  // 0: the whole history.
    struct call *call; // To answer, or NULL.

    uint64_t time_ns;
    struct trigger *prev, *next;
};

struct snapshots {
    struct trigger *waiting;
    size_t waiting_count;
    bool is_busy;
    uint64_t saved;
    uint64_t failed;
    json_object *last; // The reply about the last one saved.
};

// Copies TRIGGER. Its call is answered in any case.
void snapshots_trigger(struct daemon *daemon, const struct trigger *trigger);

// Fails the triggers that are still waiting.
void snapshots_release(struct snapshots *snapshots);
