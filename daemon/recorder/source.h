// A source of records: one table of operations, in a folder of its own under sources/. The recorder
// makes one instance of each type, which lives through reloads. Any operation
// may be NULL.
//
// A source whose records come through perf rings adds feeds, and the recorder does the rest. One
// that finds things out for itself hands them from harvest to the pipeline as its part of a round.
#pragma once

#include "core/base/error.h"
#include "core/base/json.h"
#include "daemon/config/config.h"

#define SOURCES_MAX 8

struct batch;
struct feed;
struct feed_set;
struct history;
struct mailbox;
struct queued_sample;
struct replay;
struct round;
struct sample_details;
struct tracking;

// The first member of each source's own struct.
struct source {
    const struct source_type *type;
    size_t index; // Of its part in a round.
    struct tracking *tracking;
    struct mailbox *main_mailbox;
};

// What the pipeline lends a source, for the length of one call.
struct source_store {
    struct history *history;
    struct replay *replay;
    struct batch *batch;
};

struct source_type {
    size_t size; // Of its struct, which starts out zeroed but for `struct source`.

    // On the main thread.
    int (*open)(struct source *source, struct error *error);
    void (*close)(struct source *source); // Also after `open` has failed.
    // Adds the feeds that CONFIG asks for. It must change nothing that is being recorded: the
    // reload may still fail.
    int (*add_feeds)(struct source *source, const struct recorder_config *config,
                     struct feed_set *feeds, struct error *error);
    // Those feeds are now being recorded.
    void (*apply)(struct source *source, const struct recorder_config *config);

    // On the harvest thread. These must not block.
    void (*connect)(struct source *source, struct feed *feed, int cpu);  // That ring has started.
    void (*prepare_capture)(struct source *source, struct round *round); // Before rings are read.
    void (*collect)(struct source *source, struct round *round);         // After, in every round.

    // On the pipeline's thread.
    // For each sample of its feeds, with the replay at that sample's time.
    void (*complete)(struct source *source, const struct source_store *store,
                     const struct queued_sample *sample, struct sample_details *details);
    // For every round, after its samples.
    void (*store)(struct source *source, const struct source_store *store,
                  const struct round *round);
    // For a snapshot. ANNEX takes the records that belong to it alone, and may be NULL.
    void (*capture)(struct source *source, const struct source_store *store,
                    const struct round *round, struct history *annex);
    void (*describe)(struct source *source, json_object **header);

    // On any thread.
    void (*free_part)(void *part);
};

struct source_list {
    struct source *sources[SOURCES_MAX];
    size_t count;
};
