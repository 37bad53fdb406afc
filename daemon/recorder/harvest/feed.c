#include "daemon/recorder/harvest/feed.h"

#include "core/base/units.h"
#include "daemon/base/log.h"

#define MIN_DEFAULT_RING_BYTES MIB
#define MAX_DEFAULT_RING_BYTES (32 * MIB)
#define ASSUMED_RATE 100               // For an event whose rate can't be known.
#define SHORTEST_CLOCK_PERIOD_NS 10000 // The kernel's floor for its timer.
#define MIN_QUOTA_BYTES (16 * MIB)
#define MAX_QUOTA_BYTES (256 * MIB)
#define LOSS_MERGE_NS NS_PER_SEC

void feed_close_rings(struct feed *feed) {
    for (int cpu = 0; cpu < feed->cpu_limit; cpu++)
        ring_release(&feed->cpus[cpu].ring);
}

void feed_free(struct feed *feed) {
    if (!feed)
        return;
    feed_close_rings(feed);
    tracepoint_free(feed->tracepoint);
    free(feed);
}

uint64_t feed_rate(const struct feed *feed) {
    const struct event *event = &feed->event;
    return event->kind == STREAM_CPU ? MAX(NS_PER_SEC / event->period, 1) : event->frequency;
}

uint64_t feed_ring_ns(const struct feed *feed) {
    if (feed->event.kind != STREAM_CPU)
        return UINT64_MAX;
    size_t usable_bytes = feed->ring_bytes - feed->margin_bytes;
    return usable_bytes / perf_record_bytes(&feed->attributes) *
           MIN(feed->event.period, NS_PER_SEC);
}

static void choose_rate(struct event *event, uint64_t default_frequency) {
    bool has_rate = event->period != 0 || event->frequency != 0;
    if (!has_rate && *event->tracepoint)
        event->period = 1;
    else if (!has_rate)
        event->frequency = default_frequency;
    // The kernel lowers this limit by itself, and that must not keep the service from starting.
    uint64_t limit = (uint64_t)MAX(perf_sysctl("perf_event_max_sample_rate", 100000), 1);
    if (event->frequency > limit) {
        log_warning("recording %s at %ju Hz, not %ju: raise kernel.perf_event_max_sample_rate",
                    event->name, (uintmax_t)limit, (uintmax_t)event->frequency);
        event->frequency = limit;
    }
    if (event->kind == STREAM_CPU) {
        if (event->period == 0)
            event->period = NS_PER_SEC / event->frequency;
        event->period = MAX(event->period, SHORTEST_CLOCK_PERIOD_NS);
        event->frequency = 0;
    }
}

static size_t power_of_two_from(uint64_t size) {
    size_t power = (size_t)getpagesize();
    while (power < size)
        power *= 2;
    return power;
}

static int choose_sizes(struct feed *feed, const struct feed_settings *settings,
                        struct error *error) {
    size_t record_bytes = perf_record_bytes(&feed->attributes);
    size_t least = power_of_two_from(feed->margin_bytes + 2 * record_bytes);
    size_t most = power_of_two_from(settings->budget_bytes / (size_t)settings->online_cpus / 2 + 1);
    uint64_t rate = feed_rate(feed) != 0 ? feed_rate(feed) : ASSUMED_RATE;
    size_t second = power_of_two_from(rate * record_bytes);
    feed->ring_bytes = MAX(MIN(MIN(second, most), MAX_DEFAULT_RING_BYTES), MIN_DEFAULT_RING_BYTES);
    if (settings->ring_bytes != 0)
        feed->ring_bytes = power_of_two_from(settings->ring_bytes);
    if (feed->ring_bytes < least)
        return error_set(error, -EINVAL,
                         "RingSize=%s is too small for the samples of '%s'. Give at least %zuK, or "
                         "lower StackBytes=",
                         units_size(settings->ring_bytes).text, feed->event.name, least / KIB);
    feed->quota_bytes =
        MIN(MAX(2 * feed->ring_bytes * (size_t)settings->online_cpus, MIN_QUOTA_BYTES),
            MAX_QUOTA_BYTES);
    // A clock's rings are read by a timer. Nobody waits for their wake-ups, so they are rare.
    feed->attributes.wakeup_watermark =
        (uint32_t)(feed->ring_bytes / (feed->event.kind == STREAM_CPU ? 1 : 4));
    return 0;
}

// A wait or a switch is one occurrence, and stands for no period.
static void adapt_to_kind(struct feed *feed) {
    enum stream_kind kind = feed->event.kind;
    feed->margin_bytes = perf_margin_bytes(&feed->attributes);
    feed->attributes.sample_type |= kind == STREAM_WAITS ? PERF_SAMPLE_RAW : 0;
    feed->attributes.context_switch = kind == STREAM_SWITCHES;
    if (kind == STREAM_WAITS || kind == STREAM_SWITCHES)
        feed->event.period = 0;
}

static int load_tracepoint(struct feed *feed, struct error *error) {
    CLEANUP(closep) int tracefs_fd = tracefs_open();
    int r = tracefs_fd < 0 ? tracefs_fd
                           : tracepoint_load(tracefs_fd, feed->event.tracepoint, &feed->tracepoint);
    if (r < 0)
        return error_set(error, r, "can't read the format of '%s': %s", feed->event.name,
                         strerror(-r));
    return 0;
}

int feed_new(const struct event *event, const struct feed_settings *settings, struct feed **result,
             struct error *error) {
    CLEANUP(feed_freep)
    struct feed *feed =
        calloc(1, sizeof *feed + (size_t)settings->cpu_limit * sizeof feed->cpus[0]);
    if (!feed)
        return error_set(error, -ENOMEM, "out of memory");
    feed->cpu_limit = settings->cpu_limit;
    for (int cpu = 0; cpu < feed->cpu_limit; cpu++)
        feed->cpus[cpu].ring = RING_NONE;
    feed->wake_fd = -1;
    feed->stopped_ns = UINT64_MAX;
    feed->event = *event;
    if (event->stack_bytes == 0)
        feed->event.stack_bytes =
            (uint32_t)MIN(settings->stack_bytes, EVENT_MAX_STACK_BYTES) / 8 * 8;
    choose_rate(&feed->event, settings->frequency);
    feed->attributes = perf_sample_attributes(&feed->event);
    adapt_to_kind(feed);
    feed->layout = perf_layout(&feed->attributes);
    int r = choose_sizes(feed, settings, error);
    if (r == 0 && *event->tracepoint)
        r = load_tracepoint(feed, error);
    if (r == 0)
        *result = TAKE(feed);
    return r;
}

int feed_open_cpu(struct feed *feed, int cpu, struct error *error) {
    struct feed_cpu *state = &feed->cpus[cpu];
    struct perf_ring_request request = {
        .attributes = feed->attributes, .event = &feed->event, .size_bytes = feed->ring_bytes};
    ring_release(&state->ring);
    int r = perf_open_ring(&request, cpu, &state->ring, error);
    // On a hybrid processor, a PMU serves only some of the CPUs.
    if (r == -ENOENT && feed->event.type != PERF_TYPE_SOFTWARE)
        return 0;
    state->ring.margin_bytes = feed->margin_bytes;
    return r;
}

int feed_start_cpu(struct feed *feed, int cpu, uint64_t time_ns) {
    struct feed_cpu *state = &feed->cpus[cpu];
    int r = ring_start(&state->ring);
    if (r < 0)
        return r;
    state->read_ns = time_ns;
    state->throttled_ns = 0;
    if (state->first_ns == 0)
        state->first_ns = time_ns;
    else
        feed_count_loss(feed, cpu, LOSS_OFFLINE, state->offline_ns, time_ns, 0);
    state->offline_ns = 0;
    return 0;
}

void feed_close_cpu(struct feed *feed, int cpu, uint64_t alive_ns) {
    struct feed_cpu *state = &feed->cpus[cpu];
    if (feed_is_recording(feed, cpu))
        state->offline_ns = MAX(MIN(alive_ns, state->read_ns), state->first_ns);
    ring_release(&state->ring);
}

void feed_count_loss(struct feed *feed, int cpu, enum loss_cause cause, uint64_t start_ns,
                     uint64_t end_ns, uint64_t count) {
    static const char *const names[] = {
        [LOSS_OVERWRITTEN] = "overwritten before it was read",
        [LOSS_PAUSED] = "ring paused for a snapshot",
        [LOSS_THROTTLED] = "throttled by the kernel",
        [LOSS_QUEUE_FULL] = "recorder overloaded",
        [LOSS_OFFLINE] = "CPU offline",
    };
    struct queued_loss *loss = &feed->cpus[cpu].losses[cause];
    if (!loss->feed)
        *loss = (struct queued_loss){.feed = feed,
                                     .cause = names[cause],
                                     .start_ns = start_ns,
                                     .end_ns = start_ns,
                                     .cpu = (uint32_t)cpu};
    loss->start_ns = MIN(loss->start_ns, start_ns);
    loss->end_ns = MAX(loss->end_ns, end_ns);
    loss->count += count;
    feed->lost += count;
}

void feed_report_losses(struct feed *feed, struct round *round, bool all) {
    for (int cpu = 0; cpu < feed->cpu_limit; cpu++) {
        for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++) {
            struct queued_loss *loss = &feed->cpus[cpu].losses[cause];
            if (loss->feed && (all || loss->start_ns + LOSS_MERGE_NS < round->horizon_ns) &&
                table_append(&round->losses, loss) >= 0)
                loss->feed = NULL;
        }
    }
}
