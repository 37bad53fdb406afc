// The recorder as the main thread sees it. Nothing here waits for a file, a process or the
// resolver.
#pragma once

#include "core/history/history.h"
#include "daemon/recorder/capture.h"
#include "daemon/recorder/pipeline/overruns.h"
#include "daemon/recorder/source.h"

struct recorder;

struct recorder_setup {
    const struct source_type *const *source_types; // Up to SOURCES_MAX, and then NULL.
    struct mailbox *main_mailbox;                  // Captures come back through it.
    int store_fd; // The history of an earlier run, which the recorder takes, or -1.
    // Someone will keep the store through a crash, so open chunks go there too.
    bool is_store_kept;
};

// Recording has begun when this returns.
int recorder_new(const struct recorder_config *config, struct recorder_setup setup,
                 struct recorder **recorder, struct error *error);
void recorder_free(struct recorder *recorder);

// Keeps the history. After an error, recording goes on as before.
int recorder_reconfigure(struct recorder *recorder, const struct recorder_config *config,
                         struct error *error);

// Set capture->done and capture->since_ns first. One at a time.
int recorder_capture(struct recorder *recorder, struct capture *capture);

// The same for what is already stored, in whole chunks. No ring is paused, and a capture may be
// under way.
void recorder_peek(struct recorder *recorder, struct capture *capture);

int recorder_add_notes(struct recorder *recorder, const struct history_note *notes, size_t count);

// Its instance of one of the types that it was set up with.
struct source *recorder_source(const struct recorder *recorder, const struct source_type *type);

// The memfd that holds the history. Borrowed.
int recorder_store_fd(const struct recorder *recorder);

// How long ago the newest stored round was harvested. A second at most, when all is well.
uint64_t recorder_lag_ns(const struct recorder *recorder);

struct feed_status {
    const char *name; // Valid until the next reload.
    enum stream_kind kind;
    uint64_t frequency;
    uint64_t period;
    int cpus;
    size_t ring_bytes; // For each CPU.
    uint64_t lost_samples;
};

struct recorder_status {
    struct feed_status feeds[CONFIG_MAX_EVENTS + SOURCES_MAX];
    size_t feed_count;
    struct history_limits limits;
    uint64_t history_ns;
    uint64_t history_bytes;
    uint64_t samples;
    uint64_t lost_samples;
    uint64_t processes;
    uint64_t resolver_restarts;
    struct overrun_list overruns;
};

void recorder_read_status(const struct recorder *recorder, struct recorder_status *status);
