// The thread that owns the process table and the history. It takes rounds from harvest, replays
// them against the side-band, has them resolved and stores them.
#pragma once

#include "daemon/recorder/harvest/harvest.h"
#include "daemon/recorder/pipeline/batch.h"
#include "daemon/recorder/pipeline/capture.h"
#include "daemon/sources/waits/watch.h"

// Published after each round, for any thread to read.
struct pipeline_figures {
    atomic_uint_fast64_t round_ns;
    atomic_uint_fast64_t start_ns;
    atomic_uint_fast64_t history_bytes;
    atomic_uint_fast64_t history_samples;
    atomic_uint_fast64_t lost_samples;
    atomic_uint_fast64_t processes;
};

struct pipeline {
    struct mailbox mailbox;
    struct mailbox *main_mailbox;
    pthread_t thread;
    bool running;
    bool stopping;
    struct task stop_task;
    struct history *history;
    struct replay replay;
    struct batch batch;
    struct watch watch;
    atomic_uint_fast64_t deadline_ns; // When a waiting snapshot stops waiting for detail.
    struct pipeline_figures figures;
};

// Takes HISTORY. The rest is borrowed.
int pipeline_new(struct history *history, struct sideband *sideband, struct arena *arena,
                 int root_fd, int proc_fd, struct mailbox *main_mailbox,
                 struct pipeline **pipeline);
int pipeline_start(struct pipeline *pipeline);
// Finishes what was posted first.
void pipeline_free(struct pipeline *pipeline);

// All of these hand work to the thread, and return at once. CONTEXT is the pipeline.
void pipeline_post_round(void *context, struct round *round);
// Frees a stopped harvest after its last round.
void pipeline_post_retired(struct pipeline *pipeline, struct harvest *harvest);
// The strings are copied.
int pipeline_post_notes(struct pipeline *pipeline, const struct history_note *notes, size_t count);
int pipeline_post_limits(struct pipeline *pipeline, struct history_limits limits);
