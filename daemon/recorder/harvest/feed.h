// A source: one event that is being recorded, with a backward ring on each CPU.
// Once recording has started, only the harvest thread changes it, apart from the members marked.
#pragma once

#include "core/perf/open.h"
#include "core/perf/ring.h"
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

struct source_cpu {
    struct ring ring;
    uint64_t read_ns;      // When it was last read.
    uint64_t paused_ns;    // When it was last paused.
    uint64_t throttled_ns; // Since when the kernel has been throttling it, or 0.
    // Losses close together are reported as one, so a long overload can't flood the notes.
    struct queued_loss losses[LOSS_CAUSES];
    atomic_uint_fast64_t first_ns;   // When a CPU that came late was first recorded.
    atomic_uint_fast64_t offline_ns; // Since when it has had no ring, or 0. 1 if it never had one.
};

struct source {
    struct event event; // With its rate and stack size filled in.
    struct perf_event_attr attributes;
    struct record_layout layout;
    struct tracepoint *tracepoint;
    size_t ring_bytes;
    size_t margin_bytes;
    size_t quota_bytes; // Of the queue.
    uint64_t started_ns;
    atomic_size_t queued_bytes;
    atomic_uint_fast64_t lost;
    struct history_stream *stream; // The pipeline's.
    uint64_t unstored;             // The pipeline's: samples of this round that memory failed for.
    int cpu_limit;
    struct source_cpu cpus[];
};

struct source_settings {
    uint64_t frequency;
    uint64_t stack_bytes;
    uint64_t ring_bytes; // 0: from the rate.
    size_t budget_bytes; // For all its rings, if their size is not given.
    int online_cpus;
    int cpu_limit;
};

// Works out the event's attributes and sizes. It opens no ring yet.
int source_new(const struct event *event, const struct source_settings *settings,
               struct source **source, struct error *error);
void source_free(struct source *source);

// Leaves the ring NOT_READY. -ENODEV if the CPU is offline.
int source_open_cpu(struct source *source, int cpu, struct error *error);
void source_close_cpu(struct source *source, int cpu);

// Samples a second on one CPU, or 0 if that depends on what the machine does.
uint64_t source_rate(const struct source *source);
// How long its rings last at that rate, or UINT64_MAX if they are to wake their reader instead.
uint64_t source_ring_ns(const struct source *source);

// In source_read.c. Both add to the round what a ring holds: up to its mark, or with it paused.
struct source_reader {
    struct ring_reader ring;
    struct round_writer writer;
    struct round *round;
};

void source_read(struct source *source, int cpu, struct source_reader *reader);
int source_drain(struct source *source, int cpu, struct source_reader *reader, uint64_t *pause_ns);

void source_count_loss(struct source *source, int cpu, enum loss_cause cause, uint64_t start_ns,
                       uint64_t end_ns, uint64_t count);
// Moves losses to the round: all of them, or those that have waited long enough.
void source_report_losses(struct source *source, struct round *round, bool all);
