// Reads a source's rings into a round, and accounts for every sample that did not make it.
#include "daemon/recorder/harvest/feed.h"

#define LOSS_MERGE_NS NS_PER_SEC
// A sample's time is taken before its room in the ring is, so it can seem to be from an earlier
// read.
#define LATENESS_NS NS_PER_SEC

// A record that is not a sample. It is acted on only once it is known to be trustworthy.
struct notice {
    uint32_t type;
    size_t depth;
    uint64_t time_ns;
    uint64_t lost;
    bool after_idle;
};

struct reading {
    struct source *source;
    int cpu;
    struct source_reader *reader;
    uint32_t first_row;
    uint64_t newer_ns; // Of the record visited last.
    bool newer_overran;
    uint64_t refused; // By the queue.
    uint64_t refused_end_ns;
    struct table notices;
};

void source_count_loss(struct source *source, int cpu, enum loss_cause cause, uint64_t start_ns,
                       uint64_t end_ns, uint64_t count) {
    static const char *const names[] = {
        [LOSS_OVERWRITTEN] = "overwritten before it was read",
        [LOSS_PAUSED] = "ring paused for a snapshot",
        [LOSS_THROTTLED] = "throttled by the kernel",
        [LOSS_QUEUE_FULL] = "recorder overloaded",
        [LOSS_OFFLINE] = "CPU offline",
    };
    struct queued_loss *loss = &source->cpus[cpu].losses[cause];
    if (!loss->source)
        *loss = (struct queued_loss){source, names[cause], start_ns, start_ns, 0, (uint32_t)cpu};
    loss->start_ns = MIN(loss->start_ns, start_ns);
    loss->end_ns = MAX(loss->end_ns, end_ns);
    loss->count += count;
    source->lost += count;
}

static void end_throttling(struct source *source, int cpu, uint64_t time_ns) {
    uint64_t start_ns = source->cpus[cpu].throttled_ns;
    if (start_ns != 0 && time_ns > start_ns)
        source_count_loss(source, cpu, LOSS_THROTTLED, start_ns, time_ns,
                          (time_ns - start_ns) / NS_PER_US * source_rate(source) / 1000000);
    source->cpus[cpu].throttled_ns = 0;
}

void source_report_losses(struct source *source, struct round *round, bool all) {
    for (int cpu = 0; cpu < source->cpu_limit; cpu++) {
        for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++) {
            struct queued_loss *loss = &source->cpus[cpu].losses[cause];
            if (loss->source && (all || loss->start_ns + LOSS_MERGE_NS < round->horizon_ns) &&
                table_append(&round->losses, loss) >= 0)
                loss->source = NULL;
        }
    }
}

static bool queue(struct reading *reading, const struct record_sample *sample, size_t depth) {
    struct source_reader *reader = reading->reader;
    if (round_add(reader->round, &reader->writer, reading->source, (uint32_t)reading->cpu, sample,
                  depth) == 0)
        return true;
    reading->refused++;
    reading->refused_end_ns = reading->refused_end_ns ?: sample->time_ns;
    return false;
}

// Each switch is two records: one from the task that leaves, and one from the task that comes.
static void queue_switch(struct reading *reading, uint16_t misc, const struct record_other *record,
                         size_t depth) {
    struct round *round = reading->reader->round;
    const struct record_sample sample = {
        .pid = record->pid, .tid = record->tid, .time_ns = record->time_ns};
    if (record->pid != 0 && queue(reading, &sample, depth))
        round_samples(round)[round->samples.count - 1].flags =
            (misc & PERF_RECORD_MISC_SWITCH_OUT ? SWITCH_OUT : 0) |
            (misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? SWITCH_PREEMPTED : 0);
}

static bool visit_other(struct reading *reading, struct perf_event_header header, const void *body,
                        size_t depth) {
    struct record_other record;
    if (record_parse_other(header, body, &record) < 0)
        return false;
    reading->newer_overran = false;
    if (header.type == PERF_RECORD_SWITCH_CPU_WIDE) {
        queue_switch(reading, header.misc, &record, depth);
        return true;
    }
    struct notice notice = {header.type, depth, record.time_ns, record.lost, record.pid == 0};
    return table_append(&reading->notices, &notice) >= 0;
}

static bool visit(void *context, struct perf_event_header header, const void *body, size_t depth) {
    struct reading *reading = context;
    struct record_sample sample;
    if (header.type != PERF_RECORD_SAMPLE)
        return visit_other(reading, header, body, depth);
    if (record_parse_sample(reading->source->layout, body, header.size - sizeof header, &sample) <
        0)
        return false;
    reading->newer_ns = sample.time_ns;
    reading->newer_overran = sample.overran;
    if (reading->source->layout.sample_type & PERF_SAMPLE_IP) {
        bool in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
        *(in_kernel ? &sample.kernel_chain : &sample.user_chain) = &sample.ip;
        *(in_kernel ? &sample.kernel_depth : &sample.user_depth) = 1;
    }
    queue(reading, &sample, depth);
    return true;
}

// The body is whole. It is taken for a sample if it parses as one with a time that fits.
static size_t measure(void *context, const void *body, size_t available_bytes) {
    const struct reading *reading = context;
    struct record_sample sample;
    if (!reading->newer_overran ||
        record_parse_sample(reading->source->layout, body, available_bytes, &sample) < 0 ||
        sample.time_ns > reading->newer_ns + LATENESS_NS ||
        sample.time_ns + LATENESS_NS < reading->source->cpus[reading->cpu].read_ns)
        return 0;
    return sizeof(struct perf_event_header) + sample.body_bytes;
}

static void apply_notices(const struct reading *reading, size_t trusted_depth) {
    struct source_cpu *state = &reading->source->cpus[reading->cpu];
    for (uint32_t i = reading->notices.count; i-- > 0;) {
        const struct notice *notice = table_row(&reading->notices, i);
        if (notice->depth > trusted_depth)
            continue;
        if (notice->lost > 0)
            source_count_loss(reading->source, reading->cpu, LOSS_PAUSED,
                              state->paused_ns ?: state->read_ns, notice->time_ns, notice->lost);
        if (notice->type == PERF_RECORD_UNTHROTTLE)
            end_throttling(reading->source, reading->cpu, notice->time_ns);
        // An idle CPU has no tick to reset the kernel's count, and loses nothing by it.
        if (notice->type == PERF_RECORD_THROTTLE && !notice->after_idle)
            state->throttled_ns = notice->time_ns;
    }
}

// The kernel does not count what it overwrites. Idle samples are small and would not have been
// kept, so the count goes by the size of a busy one.
static uint64_t estimate_overwritten(const struct source *source, uint64_t lost_bytes,
                                     uint64_t span_ns) {
    uint64_t count = howmany(lost_bytes, perf_record_bytes(&source->attributes));
    return source->event.kind == STREAM_CPU ? MIN(count, span_ns / source->event.period + 1)
                                            : count;
}

static void finish(struct reading *reading, struct ring_result result, uint64_t end_ns) {
    struct source *source = reading->source;
    struct source_cpu *state = &source->cpus[reading->cpu];
    struct round *round = reading->reader->round;
    while (round->samples.count > reading->first_row &&
           round_samples(round)[round->samples.count - 1].depth > result.trusted_depth)
        round_drop_last(round);
    uint64_t oldest_ns = end_ns;
    if (round->samples.count > reading->first_row)
        oldest_ns = MAX(round_samples(round)[round->samples.count - 1].time_ns, state->read_ns);
    if (result.lost_bytes > 0)
        source_count_loss(
            source, reading->cpu, LOSS_OVERWRITTEN, state->read_ns, oldest_ns,
            estimate_overwritten(source, result.lost_bytes, oldest_ns - state->read_ns));
    if (reading->refused > 0)
        source_count_loss(source, reading->cpu, LOSS_QUEUE_FULL, state->read_ns,
                          MIN(reading->refused_end_ns, end_ns), reading->refused);
    apply_notices(reading, result.trusted_depth);
    table_release(&reading->notices);
    state->read_ns = end_ns;
}

static void begin(struct reading *reading, struct source *source, int cpu,
                  struct source_reader *reader) {
    *reading = (struct reading){source, cpu, reader, reader->round->samples.count,
                                .notices = TABLE_OF(struct notice)};
    reader->ring.visit = visit;
    reader->ring.measure = measure;
    reader->ring.context = reading;
}

void source_read(struct source *source, int cpu, struct source_reader *reader) {
    struct reading reading;
    begin(&reading, source, cpu, reader);
    finish(&reading, ring_read_backward(&source->cpus[cpu].ring, &reader->ring),
           MAX(reader->round->horizon_ns, source->cpus[cpu].read_ns));
}

int source_drain(struct source *source, int cpu, struct source_reader *reader, uint64_t *pause_ns) {
    struct reading reading;
    struct ring_result result;
    uint64_t start_ns = now_ns();
    begin(&reading, source, cpu, reader);
    int r = ring_drain(&source->cpus[cpu].ring, &reader->ring, &result, pause_ns);
    finish(&reading, result, start_ns);
    source->cpus[cpu].paused_ns = start_ns;
    return r;
}
