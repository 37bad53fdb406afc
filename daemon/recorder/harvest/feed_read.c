#include "daemon/recorder/harvest/feed_read.h"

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
    struct feed *feed;
    int cpu;
    struct feed_reader *reader;
    uint32_t first_row;
    uint64_t newer_ns; // Of the record visited last.
    bool newer_overran;
    uint64_t refused; // By the queue.
    uint64_t refused_end_ns;
    struct table notices;
};

static void end_throttling(struct feed *feed, int cpu, uint64_t time_ns) {
    uint64_t start_ns = feed->cpus[cpu].throttled_ns;
    if (start_ns != 0 && time_ns > start_ns)
        feed_count_loss(feed, cpu, LOSS_THROTTLED, start_ns, time_ns,
                        (time_ns - start_ns) / NS_PER_US * feed_rate(feed) / 1000000);
    feed->cpus[cpu].throttled_ns = 0;
}

// At a reload the old rings and the new overlap for a moment. A wait goes to only one of them.
static bool is_another_feeds(const struct feed *feed, uint64_t time_ns) {
    return feed->event.kind != STREAM_WAITS &&
           (time_ns < feed->started_ns || time_ns >= feed->stopped_ns);
}

// Returns the sample in the round, or NULL.
static struct queued_sample *queue(struct reading *reading, const struct record_sample *sample,
                                   size_t depth) {
    struct feed_reader *reader = reading->reader;
    struct feed *feed = reading->feed;
    if (is_another_feeds(feed, sample->time_ns))
        return NULL;
    struct queued_sample *queued = round_add(reader->round, &reader->writer, feed, sample);
    if (!queued) {
        if (reading->refused++ == 0)
            reading->refused_end_ns = sample->time_ns;
        return NULL;
    }
    queued->cpu = (uint16_t)reading->cpu;
    queued->depth = (uint32_t)depth;
    return queued;
}

// Each switch is two records: one from the task that leaves, and one from the task that comes.
static void queue_switch(struct reading *reading, uint16_t misc, const struct record_other *record,
                         size_t depth) {
    const struct record_sample sample = {
        .pid = record->pid, .tid = record->tid, .time_ns = record->time_ns};
    struct queued_sample *queued = record->pid != 0 ? queue(reading, &sample, depth) : NULL;
    if (queued && (misc & PERF_RECORD_MISC_SWITCH_OUT))
        queued->flags |= SWITCH_OUT;
    if (queued && (misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
        queued->flags |= SWITCH_PREEMPTED;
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
    struct notice notice = {.type = header.type,
                            .depth = depth,
                            .time_ns = record.time_ns,
                            .lost = record.lost,
                            .after_idle = record.pid == 0};
    return table_append(&reading->notices, &notice) >= 0;
}

static bool visit(void *context, struct perf_event_header header, const void *body, size_t depth) {
    struct reading *reading = context;
    struct record_sample sample;
    if (header.type != PERF_RECORD_SAMPLE)
        return visit_other(reading, header, body, depth);
    if (record_parse_sample(reading->feed->layout, body, header.size - sizeof header, &sample) < 0)
        return false;
    reading->newer_ns = sample.time_ns;
    reading->newer_overran = sample.overran;
    bool has_only_ip = reading->feed->layout.sample_type & PERF_SAMPLE_IP;
    bool is_in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    if (has_only_ip && is_in_kernel) {
        sample.kernel_chain = &sample.ip;
        sample.kernel_depth = 1;
    } else if (has_only_ip) {
        sample.user_chain = &sample.ip;
        sample.user_depth = 1;
    }
    queue(reading, &sample, depth);
    return true;
}

// For a record whose header the kernel has zeroed. It is taken for a sample if it parses as one
// with a time that fits.
static size_t measure(void *context, const void *body, size_t available_bytes) {
    const struct reading *reading = context;
    struct record_sample sample;
    if (!reading->newer_overran ||
        record_parse_sample(reading->feed->layout, body, available_bytes, &sample) < 0 ||
        sample.time_ns > reading->newer_ns + LATENESS_NS ||
        sample.time_ns + LATENESS_NS < reading->feed->cpus[reading->cpu].read_ns)
        return 0;
    return sizeof(struct perf_event_header) + sample.body_bytes;
}

static void apply_notices(const struct reading *reading, size_t trusted_depth) {
    struct feed_cpu *state = &reading->feed->cpus[reading->cpu];
    for (uint32_t i = reading->notices.count; i-- > 0;) {
        const struct notice *notice = table_row(&reading->notices, i);
        if (notice->depth > trusted_depth)
            continue;
        uint64_t paused_ns = state->paused_ns != 0 ? state->paused_ns : state->read_ns;
        if (notice->lost > 0)
            feed_count_loss(reading->feed, reading->cpu, LOSS_PAUSED, paused_ns, notice->time_ns,
                            notice->lost);
        if (notice->type == PERF_RECORD_UNTHROTTLE)
            end_throttling(reading->feed, reading->cpu, notice->time_ns);
        // An idle CPU has no tick to reset the kernel's count, and loses nothing by it.
        if (notice->type == PERF_RECORD_THROTTLE && !notice->after_idle)
            state->throttled_ns = notice->time_ns;
    }
}

// The kernel does not count what it overwrites. Idle samples are small and would not have been
// kept, so the count goes by the size of a busy one.
static uint64_t estimate_overwritten(const struct feed *feed, uint64_t lost_bytes,
                                     uint64_t span_ns) {
    uint64_t count = howmany(lost_bytes, perf_record_bytes(&feed->attributes));
    return feed->event.kind == STREAM_CPU ? MIN(count, span_ns / feed->event.period + 1) : count;
}

static void finish(struct reading *reading, struct ring_result result, uint64_t end_ns) {
    struct feed *feed = reading->feed;
    struct feed_cpu *state = &feed->cpus[reading->cpu];
    struct round *round = reading->reader->round;
    while (round->samples.count > reading->first_row &&
           round_samples(round)[round->samples.count - 1].depth > result.trusted_depth)
        round_drop_last(round);
    uint64_t oldest_ns = end_ns;
    if (round->samples.count > reading->first_row)
        oldest_ns = MAX(round_samples(round)[round->samples.count - 1].time_ns, state->read_ns);
    if (result.lost_bytes > 0)
        feed_count_loss(feed, reading->cpu, LOSS_OVERWRITTEN, state->read_ns, oldest_ns,
                        estimate_overwritten(feed, result.lost_bytes, oldest_ns - state->read_ns));
    if (reading->refused > 0)
        feed_count_loss(feed, reading->cpu, LOSS_QUEUE_FULL, state->read_ns,
                        MIN(reading->refused_end_ns, end_ns), reading->refused);
    apply_notices(reading, result.trusted_depth);
    table_release(&reading->notices);
    state->read_ns = end_ns;
}

static void begin(struct reading *reading, struct feed *feed, int cpu, struct feed_reader *reader) {
    *reading = (struct reading){.feed = feed,
                                .cpu = cpu,
                                .reader = reader,
                                .first_row = reader->round->samples.count,
                                .notices = TABLE_OF(struct notice)};
    reader->ring.visit = visit;
    reader->ring.measure = measure;
    reader->ring.context = reading;
}

void feed_read(struct feed *feed, int cpu, struct feed_reader *reader) {
    struct reading reading;
    begin(&reading, feed, cpu, reader);
    finish(&reading, ring_read_backward(&feed->cpus[cpu].ring, &reader->ring),
           MAX(reader->round->horizon_ns, feed->cpus[cpu].read_ns));
}

int feed_drain(struct feed *feed, int cpu, struct feed_reader *reader, uint64_t *pause_ns) {
    struct reading reading;
    struct ring_result result;
    uint64_t start_ns = now_ns();
    begin(&reading, feed, cpu, reader);
    int r = ring_drain(&feed->cpus[cpu].ring, &reader->ring, &result, pause_ns);
    finish(&reading, result, start_ns);
    feed->cpus[cpu].paused_ns = start_ns;
    return r;
}
