// Long waits, as the harvest thread sees them. Those that have ended are samples of an ordinary
// source. survey.h adds those that have not.
#pragma once

#include "core/base/json.h"
#include "daemon/base/opener.h"
#include "daemon/config/config.h"
#include "daemon/recorder/harvest/feed.h"
#include "daemon/sources/waits/probe.h"

struct waits {
    struct probe *probe;   // NULL if waits are off.
    struct source *source; // Borrowed.
    struct error why_off;
    uint64_t threshold_ns;

    uint64_t counted[OMITTED_CAUSES]; // Of the probe's omissions, those that are in the history.
    uint64_t counted_ns;
    atomic_int wakers_fd; // -1 during a storm of wake-ups.
    uint64_t wakers_changed_ns;
    uint64_t wakers_rest_ns;
};

#define WAITS_OFF ((struct waits){.wakers_fd = -1})

// Returns the source, without rings yet. If waits can't be had, it returns NULL and keeps why.
struct source *waits_open(struct waits *waits, const struct recorder_config *config,
                          struct source_settings settings);
// After the source has opened its ring there.
int waits_connect(struct waits *waits, int cpu, struct error *error);
void waits_give_up(struct waits *waits, const struct error *why);
void waits_release(struct waits *waits);

// For every round. It counts what was left out: all of it, or what has waited long enough.
void waits_tend(struct waits *waits, struct round *round, struct opener *opener, bool all);

// For the snapshot's header. For any thread, like the next.
json_object *waits_describe(const struct waits *waits);
json_object *waits_describe_status(const struct waits *waits);
