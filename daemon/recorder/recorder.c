#include "daemon/recorder/recorder.h"

#include "core/base/units.h"
#include "core/process/cgroup_limit.h"
#include "daemon/base/log.h"
#include "daemon/recorder/harvest/harvest.h"
#include "daemon/recorder/pipeline/pipeline.h"

#include <fcntl.h>
#include <sys/timerfd.h>

// Time for the resolver to be found hung and replaced. After it, stacks are stored without detail.
#define DRAIN_DEADLINE_NS (4 * NS_PER_SEC)
// 15 minutes of a busy CPU at 99 Hz take about 1 MiB.
#define HISTORY_BYTES_PER_CPU (4 * MIB)
#define MIN_HISTORY_BYTES (32 * MIB)
// A snapshot is a copy of the history, and streaming it makes another.
#define CEILING_DIVISOR 4

// The main thread's.
struct recorder {
    int root_fd;
    int proc_fd;
    int nudge_fd;
    int store_fd; // The history's own.
    int cpu_limit;
    struct arena arena;
    struct tracking tracking;
    struct sideband *sideband;
    struct source_list sources;
    struct pipeline *pipeline;
    struct harvest *harvest;
    struct feed_set *feeds;
    struct recorder_config config;
    struct history_limits limits;
};

static void close_sources(struct source_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->sources[i]->type->close)
            list->sources[i]->type->close(list->sources[i]);
        free(list->sources[i]);
    }
}

void recorder_free(struct recorder *recorder) {
    if (!recorder)
        return;
    harvest_free(recorder->harvest);
    pipeline_free(recorder->pipeline);
    feed_set_free(recorder->feeds);
    arena_release(&recorder->arena);
    closep(&recorder->root_fd);
    // A stuck opener may yet come back and use the rest.
    if (!tracking_release(&recorder->tracking))
        return;
    close_sources(&recorder->sources);
    sideband_free(recorder->sideband);
    closep(&recorder->proc_fd);
    closep(&recorder->nudge_fd);
    free(recorder);
}

DEFINE_CLEANUP(struct recorder, recorder_free)

// A history that outgrew the unit's memory ceiling would end every later start too, since systemd
// keeps it.
static struct history_limits choose_limits(const struct recorder *recorder,
                                           const struct recorder_config *config) {
    uint64_t size_bytes = config->history_bytes;
    if (size_bytes == 0)
        size_bytes =
            MAX((uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * HISTORY_BYTES_PER_CPU, MIN_HISTORY_BYTES);
    uint64_t ceiling_bytes = cgroup_memory_limit(recorder->root_fd);
    if (size_bytes > ceiling_bytes / CEILING_DIVISOR) {
        log_warning("the history is kept to %s, not %s, since profd may use only %s. Raise "
                    "MemoryMax= in its unit",
                    units_size(ceiling_bytes / CEILING_DIVISOR).text, units_size(size_bytes).text,
                    units_size(ceiling_bytes).text);
        size_bytes = ceiling_bytes / CEILING_DIVISOR;
    }
    return (struct history_limits){.age_ns = config->history_ns, .size_bytes = size_bytes};
}

static int open_descriptors(struct recorder *recorder) {
    int r = arena_open(&recorder->arena);
    recorder->root_fd = open("/", O_PATH | O_CLOEXEC);
    recorder->proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    recorder->nudge_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (recorder->root_fd < 0 || recorder->proc_fd < 0 || recorder->nudge_fd < 0)
        return last_error();
    return r;
}

static int start_tracking(struct recorder *recorder) {
    struct cpu_list possible;
    int r = cpu_list_read("possible", &possible);
    if (r < 0)
        return r;
    recorder->cpu_limit = possible.limit;
    recorder->sideband = sideband_new(&recorder->tracking, possible.limit);
    if (!recorder->sideband)
        return -ENOMEM;
    struct tracking_settings settings = {
        .proc_fd = recorder->proc_fd,
        .nudge_fd = recorder->nudge_fd,
        .opener = {.now = now_ns, .poll = sideband_read, .context = recorder->sideband}};
    return tracking_init(&recorder->tracking, settings);
}

// Takes *STORE_FD. Gives the time up to which an earlier run has recorded, or 0.
static int make_pipeline(struct recorder *recorder, struct recorder_setup setup, int *store_fd,
                         uint64_t *recorded_ns, struct error *error) {
    struct history *history = NULL;
    int r = history_new(take_fd(store_fd), recorder->limits, wall_offset_ns(), &history);
    if (r < 0)
        return error_set(error, r, "can't set up the history: %s", strerror(-r));
    history->journal = setup.is_store_kept;
    if (history->store.times.started_ns == 0)
        history->store.times.started_ns = now_ns();
    *recorded_ns = history->store.times.recorded_ns;
    recorder->store_fd = history->store.fd;
    struct pipeline_links links = {.arena = &recorder->arena,
                                   .tracking = &recorder->tracking,
                                   .sources = &recorder->sources,
                                   .main_mailbox = setup.main_mailbox,
                                   .root_fd = recorder->root_fd};
    r = pipeline_new(history, links, &recorder->pipeline);
    return r < 0 ? error_set(error, r, "can't start the resolver: %s", strerror(-r)) : 0;
}

static int open_sources(struct recorder *recorder, struct recorder_setup setup,
                        struct error *error) {
    struct source_list *list = &recorder->sources;
    for (const struct source_type *const *type = setup.source_types; *type; type++) {
        struct source *source = calloc(1, (*type)->size);
        if (!source)
            return error_set(error, -ENOMEM, "out of memory");
        *source = (struct source){.type = *type,
                                  .index = list->count,
                                  .tracking = &recorder->tracking,
                                  .main_mailbox = setup.main_mailbox};
        list->sources[list->count++] = source;
        int r = source->type->open ? source->type->open(source, error) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int make_feeds(struct recorder *recorder, const struct recorder_config *config,
                      struct feed_set **result, struct error *error) {
    CLEANUP(feed_set_freep) struct feed_set *feeds = NULL;
    int r = feed_set_new(config, recorder->cpu_limit, &feeds, error);
    for (size_t i = 0; i < recorder->sources.count && r == 0; i++) {
        struct source *source = recorder->sources.sources[i];
        if (source->type->add_feeds)
            r = source->type->add_feeds(source, config, feeds, error);
    }
    if (r == 0)
        *result = TAKE(feeds);
    return r;
}

static void apply_to_sources(struct recorder *recorder, const struct recorder_config *config) {
    for (size_t i = 0; i < recorder->sources.count; i++) {
        struct source *source = recorder->sources.sources[i];
        if (source->type->apply)
            source->type->apply(source, config);
    }
}

static int start_recording(struct recorder *recorder, struct recorder_setup setup,
                           struct error *error) {
    struct harvest_links links = {.arena = &recorder->arena,
                                  .tracking = &recorder->tracking,
                                  .sideband = recorder->sideband,
                                  .sources = &recorder->sources,
                                  .nudge_fd = recorder->nudge_fd,
                                  .deliver = pipeline_post_round,
                                  .context = recorder->pipeline};
    // The side-band is on before /proc is read, so nothing falls between the two.
    int r = harvest_new(links, &recorder->harvest, error);
    if (r == 0)
        r = open_sources(recorder, setup, error);
    if (r == 0)
        r = make_feeds(recorder, &recorder->config, &recorder->feeds, error);
    if (r < 0)
        return r;
    r = pipeline_start(recorder->pipeline);
    if (r < 0)
        return error_set(error, r, "can't start a thread: %s", strerror(-r));
    r = harvest_switch(recorder->harvest, recorder->feeds, error);
    if (r == 0)
        apply_to_sources(recorder, &recorder->config);
    return r;
}

static void note_absence(struct recorder *recorder, uint64_t since_ns) {
    struct history_note note = {.kind = NOTE_LOSS,
                                .time_ns = since_ns,
                                .duration_ns = recorder->feeds->feeds[0]->started_ns - since_ns,
                                .text = "profd was not running"};
    (void)recorder_add_notes(recorder, &note, 1);
}

int recorder_new(const struct recorder_config *config, struct recorder_setup setup,
                 struct recorder **result, struct error *error) {
    CLEANUP(closep) int store_fd = setup.store_fd;
    CLEANUP(recorder_freep) struct recorder *recorder = calloc(1, sizeof *recorder);
    int r = recorder ? open_descriptors(recorder) : -ENOMEM;
    if (r == 0)
        r = start_tracking(recorder);
    if (r < 0)
        return error_set(error, r, "can't set up recording: %s", strerror(-r));
    memcpy(&recorder->config, config, sizeof *config);
    recorder->limits = choose_limits(recorder, config);
    uint64_t recorded_ns = 0;
    r = make_pipeline(recorder, setup, &store_fd, &recorded_ns, error);
    if (r == 0)
        r = start_recording(recorder, setup, error);
    if (r < 0)
        return r;
    if (recorded_ns != 0)
        note_absence(recorder, recorded_ns);
    *result = TAKE(recorder);
    return 0;
}

static bool needs_new_feeds(const struct recorder_config *old, const struct recorder_config *new) {
    if (old->frequency != new->frequency || old->ring_bytes != new->ring_bytes ||
        old->stack_bytes != new->stack_bytes || old->waits != new->waits ||
        old->wait_threshold_ns != new->wait_threshold_ns ||
        old->switch_events != new->switch_events || old->event_count != new->event_count)
        return true;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): events are zeroed for this.
    return memcmp(old->events, new->events, old->event_count * sizeof *old->events) != 0;
}

static int replace_feeds(struct recorder *recorder, const struct recorder_config *config,
                         struct error *error) {
    CLEANUP(feed_set_freep) struct feed_set *feeds = NULL;
    int r = make_feeds(recorder, config, &feeds, error);
    if (r == 0)
        r = harvest_switch(recorder->harvest, feeds, error);
    if (r < 0)
        return r;
    apply_to_sources(recorder, config);
    // Closing a tracepoint waits for every CPU, which neither harvest nor the pipeline should.
    for (size_t i = 0; i < recorder->feeds->count; i++)
        feed_close_rings(recorder->feeds->feeds[i]);
    pipeline_post_old_feeds(recorder->pipeline, recorder->feeds);
    recorder->feeds = TAKE(feeds);
    return 0;
}

int recorder_reconfigure(struct recorder *recorder, const struct recorder_config *config,
                         struct error *error) {
    int r = needs_new_feeds(&recorder->config, config) ? replace_feeds(recorder, config, error) : 0;
    if (r < 0)
        return r;
    memcpy(&recorder->config, config, sizeof *config);
    recorder->limits = choose_limits(recorder, config);
    pipeline_set_limits(recorder->pipeline, recorder->limits);
    return 0;
}

int recorder_capture(struct recorder *recorder, struct capture *capture) {
    struct round *round = round_new(&recorder->arena, &recorder->sources);
    if (!round)
        return -ENOMEM;
    round->capture = capture;
    recorder->tracking.deadline_ns = now_ns() + DRAIN_DEADLINE_NS;
    harvest_drain(recorder->harvest, round);
    return 0;
}

void recorder_peek(struct recorder *recorder, struct capture *capture) {
    pipeline_post_peek(recorder->pipeline, capture);
}

int recorder_add_notes(struct recorder *recorder, const struct history_note *notes, size_t count) {
    return pipeline_post_notes(recorder->pipeline, notes, count);
}

struct source *recorder_source(const struct recorder *recorder, const struct source_type *type) {
    for (size_t i = 0; i < recorder->sources.count; i++)
        if (recorder->sources.sources[i]->type == type)
            return recorder->sources.sources[i];
    return NULL;
}

int recorder_store_fd(const struct recorder *recorder) {
    return recorder->store_fd;
}

uint64_t recorder_lag_ns(const struct recorder *recorder) {
    uint64_t round_ns = pipeline_read_figures(recorder->pipeline).round_ns;
    return now_ns() - round_ns;
}

static struct feed_status describe_feed(const struct feed *feed) {
    struct feed_status status = {.name = feed->event.name,
                                 .kind = feed->event.kind,
                                 .frequency = feed_rate(feed),
                                 .period = feed->event.period,
                                 .ring_bytes = feed->ring_bytes,
                                 .lost_samples = feed->lost};
    for (int cpu = 0; cpu < feed->cpu_limit; cpu++)
        status.cpus += feed_is_recording(feed, cpu);
    return status;
}

void recorder_read_status(const struct recorder *recorder, struct recorder_status *status) {
    struct pipeline_figures figures = pipeline_read_figures(recorder->pipeline);
    status->feed_count = recorder->feeds->count;
    for (size_t i = 0; i < status->feed_count; i++)
        status->feeds[i] = describe_feed(recorder->feeds->feeds[i]);
    status->limits = recorder->limits;
    status->history_ns = MIN(now_ns() - figures.start_ns, recorder->limits.age_ns);
    status->history_bytes = figures.history_bytes;
    status->samples = figures.history_samples;
    status->lost_samples = figures.lost_samples;
    status->processes = figures.processes;
    status->resolver_restarts = figures.resolver_restarts;
    pipeline_read_overruns(recorder->pipeline, &status->overruns);
}
