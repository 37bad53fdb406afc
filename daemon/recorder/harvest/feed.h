// A feed: one perf event that is being recorded, with a backward ring on each CPU.
// The main thread makes it. From then on it is harvest's, apart from the members marked.
#pragma once

#include "core/perf/open.h"
#include "daemon/recorder/harvest/round.h"

#include <stdatomic.h>

enum loss_cause {
    LOSS_OVERWRITTEN,
    LOSS_PAUSED,
    LOSS_THROTTLED,
    LOSS_QUEUE_FULL,
    LOSS_OFFLINE,
    LOSS_CAUSES
};

struct feed_cpu {
    struct ring ring;
    uint64_t read_ns;      // When it was last read.
    uint64_t paused_ns;    // When it was last paused.
    uint64_t throttled_ns; // Since when the kernel has been throttling it, or 0.
    // Losses close together are reported as one, so a long overload can't flood the notes.
    struct queued_loss losses[LOSS_CAUSES];
    // For any thread to read.
    atomic_uint_fast64_t first_ns;   // When it was first recorded, or 0 if it never was.
    atomic_uint_fast64_t offline_ns; // Since when it no longer is, or 0.
};

struct feed {
    // Fixed before any other thread sees the feed.
    struct source *source;
    uint8_t number;     // In its set.
    struct event event; // With its rate and stack size filled in.
    struct perf_event_attr attributes;
    struct record_layout layout;
    struct tracepoint *tracepoint;
    size_t ring_bytes;
    size_t margin_bytes;
    size_t quota_bytes; // Of the queue.
    int wake_fd;        // The source's, or -1. It asks for an early round.
    uint64_t started_ns;
    int cpu_limit;

    // For any thread.
    atomic_size_t queued_bytes;
    atomic_uint_fast64_t lost;

    uint64_t stopped_ns; // UINT64_MAX until a reload replaces it.
    struct feed_cpu cpus[];
};

struct feed_settings {
    uint64_t frequency;
    uint64_t stack_bytes;
    uint64_t ring_bytes; // 0: from the rate.
    size_t budget_bytes; // For all its rings, if their size is not given.
    int online_cpus;
    int cpu_limit;
};

// Works out the event's attributes and sizes. It opens no ring yet.
int feed_new(const struct event *event, const struct feed_settings *settings, struct feed **feed,
             struct error *error);
void feed_free(struct feed *feed);
DEFINE_CLEANUP(struct feed, feed_free)
void feed_close_rings(struct feed *feed);

// Leaves the ring NOT_READY, or none if the CPU lacks the event. -ENODEV if the CPU is offline.
int feed_open_cpu(struct feed *feed, int cpu, struct error *error);
int feed_start_cpu(struct feed *feed, int cpu, uint64_t time_ns);
// The CPU is known to have been online until ALIVE_NS.
void feed_close_cpu(struct feed *feed, int cpu, uint64_t alive_ns);

static inline bool feed_has_ring(const struct feed *feed, int cpu) {
    return feed->cpus[cpu].ring.page;
}

// For any thread.
static inline bool feed_is_recording(const struct feed *feed, int cpu) {
    return feed->cpus[cpu].first_ns != 0 && feed->cpus[cpu].offline_ns == 0;
}

// Samples a second on one CPU, or 0 if that depends on what the machine does.
uint64_t feed_rate(const struct feed *feed);
// How long its rings last at that rate, or UINT64_MAX if they are to wake their reader instead.
uint64_t feed_ring_ns(const struct feed *feed);

void feed_count_loss(struct feed *feed, int cpu, enum loss_cause cause, uint64_t start_ns,
                     uint64_t end_ns, uint64_t count);
// Moves losses to the round: all of them, or those that have waited long enough.
void feed_report_losses(struct feed *feed, struct round *round, bool all);
