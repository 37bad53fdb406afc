// The pipeline: the thread that owns the process table and the history. It takes rounds from
// harvest, replays them against the changes, has them resolved and stores them. All of its state is
// its own. These functions are for other threads: they hand it work, and return at once.
#pragma once

#include "daemon/recorder/capture.h"
#include "daemon/recorder/harvest/feed_set.h"
#include "daemon/recorder/pipeline/overruns.h"
#include "daemon/recorder/tracking/tracking.h"

struct pipeline;

// All borrowed.
struct pipeline_links {
    struct arena *arena;
    struct tracking *tracking;
    const struct source_list *sources;
    struct mailbox *main_mailbox;
    int root_fd;
};

// As of the last round.
struct pipeline_figures {
    uint64_t round_ns;
    uint64_t start_ns; // From when the history of the first event is complete.
    uint64_t history_bytes;
    uint64_t history_samples;
    uint64_t lost_samples;
    uint64_t processes;
    uint64_t resolver_restarts;
};

// Takes HISTORY.
int pipeline_new(struct history *history, struct pipeline_links links, struct pipeline **pipeline);
// It begins by reading /proc, so the side-band must be on.
int pipeline_start(struct pipeline *pipeline);
// Finishes what was posted first.
void pipeline_free(struct pipeline *pipeline);

// CONTEXT is the pipeline.
void pipeline_post_round(void *context, struct round *round);
// Frees feeds whose rings are closed, after the first round of those that replace them.
void pipeline_post_old_feeds(struct pipeline *pipeline, struct feed_set *feeds);
// Fills the capture with what is already stored, in whole chunks.
void pipeline_post_peek(struct pipeline *pipeline, struct capture *capture);
// The strings are copied.
int pipeline_post_notes(struct pipeline *pipeline, const struct history_note *notes, size_t count);
// These apply from the next round on.
void pipeline_set_limits(struct pipeline *pipeline, struct history_limits limits);

struct pipeline_figures pipeline_read_figures(struct pipeline *pipeline);
void pipeline_read_overruns(struct pipeline *pipeline, struct overrun_list *list);
