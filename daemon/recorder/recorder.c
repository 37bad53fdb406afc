#include "daemon/recorder/recorder.h"

#include "daemon/recorder/pipeline/pipeline.h"

#include <fcntl.h>
#include <sys/timerfd.h>

// Time for the resolver to be found hung and replaced. After it, stacks are stored without detail.
#define DRAIN_DEADLINE_NS (4 * NS_PER_SEC)
// 15 minutes of a busy CPU at 99 Hz take about 1 MiB.
#define HISTORY_BYTES_PER_CPU (4 * MIB)
#define MIN_HISTORY_BYTES (32 * MIB)

struct recorder {
    int root_fd;
    int proc_fd;
    int nudge_fd;
    struct arena arena;
    struct sideband *sideband;
    struct pipeline *pipeline;
    struct harvest *harvest;
    struct recorder_config config;
};

DEFINE_CLEANUP(struct recorder, recorder_free)

static void retire_harvest(struct recorder *recorder) {
    harvest_stop(recorder->harvest);
    if (recorder->pipeline->running)
        pipeline_post_retired(recorder->pipeline, TAKE(recorder->harvest));
    harvest_free(TAKE(recorder->harvest));
}

void recorder_free(struct recorder *recorder) {
    if (!recorder)
        return;
    if (recorder->harvest)
        retire_harvest(recorder);
    pipeline_free(recorder->pipeline);
    arena_release(&recorder->arena);
    // A stuck opener may yet come back and use these.
    if (sideband_free(recorder->sideband)) {
        closep(&recorder->proc_fd);
        closep(&recorder->nudge_fd);
    }
    closep(&recorder->root_fd);
    free(recorder);
}

static struct history_limits limits_of(const struct recorder_config *config) {
    uint64_t size =
        MAX((uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * HISTORY_BYTES_PER_CPU, MIN_HISTORY_BYTES);
    return (struct history_limits){config->history_ns, config->history_bytes ?: size};
}

static int open_history(const struct recorder_config *config, struct recorder_store store,
                        struct history **result) {
    int r = history_new(store.fd, limits_of(config), wall_offset_ns(), result);
    if (r < 0)
        return r;
    struct history *history = *result;
    struct store_times *times = &history->store.times;
    history->journal = store.is_kept;
    times->started_ns = times->started_ns ?: now_ns();
    return 0;
}

static int new_harvest(struct recorder *recorder, const struct recorder_config *config,
                       struct harvest **harvest, struct error *error) {
    struct harvest_links links = {&recorder->arena,   recorder->sideband,  recorder->proc_fd,
                                  recorder->nudge_fd, pipeline_post_round, recorder->pipeline};
    return harvest_new(config, links, harvest, error);
}

static void note_gap(struct recorder *recorder, uint64_t start_ns, const char *cause) {
    (void)recorder_add_notes(
        recorder,
        &(struct history_note){.kind = NOTE_LOSS,
                               .time_ns = start_ns,
                               .duration_ns = recorder->harvest->sources[0]->started_ns - start_ns,
                               .text = cause},
        1);
}

static int open_descriptors(struct recorder *recorder) {
    int r = arena_open(&recorder->arena);
    recorder->root_fd = open("/", O_PATH | O_CLOEXEC);
    recorder->proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    recorder->nudge_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return recorder->root_fd < 0 || recorder->proc_fd < 0 || recorder->nudge_fd < 0 ? last_error()
                                                                                    : r;
}

int recorder_new(const struct recorder_config *config, struct recorder_store store,
                 struct mailbox *main_mailbox, struct recorder **result, struct error *error) {
    CLEANUP(history_freep) struct history *history = NULL;
    CLEANUP(recorder_freep) struct recorder *recorder = NULL;
    int r = open_history(config, store, &history);
    if (r == 0)
        r = (recorder = calloc(1, sizeof *recorder)) ? open_descriptors(recorder) : -ENOMEM;
    if (r < 0)
        return error_set(error, r, "can't set up the history: %s", strerror(-r));
    memcpy(&recorder->config, config, sizeof *config);
    uint64_t recorded_ns = history->store.times.recorded_ns;
    r = sideband_new(recorder->proc_fd, recorder->nudge_fd, &recorder->sideband, error);
    if (r < 0)
        return r;
    r = pipeline_new(TAKE(history), recorder->sideband, &recorder->arena, recorder->root_fd,
                     recorder->proc_fd, main_mailbox, &recorder->pipeline);
    if (r < 0)
        return error_set(error, r, "can't start the resolver: %s", strerror(-r));
    // The side-band rings are on before /proc is read, so nothing falls between the two.
    r = new_harvest(recorder, config, &recorder->harvest, error);
    if (r < 0)
        return r;
    r = pipeline_start(recorder->pipeline);
    if (r < 0)
        return error_set(error, r, "can't start a thread: %s", strerror(-r));
    r = harvest_start(recorder->harvest, error);
    if (r < 0)
        return r;
    if (recorded_ns != 0)
        note_gap(recorder, recorded_ns, "profd was not running");
    *result = TAKE(recorder);
    return 0;
}

static bool needs_new_rings(const struct recorder_config *old,
                            const struct recorder_config *config) {
    const size_t start = offsetof(struct recorder_config, frequency);
    return memcmp((const char *)old + start, (const char *)config + start, sizeof *old - start) !=
           0;
}

int recorder_reconfigure(struct recorder *recorder, const struct recorder_config *config,
                         struct error *error) {
    CLEANUP(harvest_freep) struct harvest *harvest = NULL;
    int r = needs_new_rings(&recorder->config, config)
                ? new_harvest(recorder, config, &harvest, error)
                : 0;
    if (r < 0)
        return r;
    if (pipeline_post_limits(recorder->pipeline, limits_of(config)) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    memcpy(&recorder->config, config, sizeof *config);
    if (!harvest)
        return 0;
    uint64_t stopped_ns = now_ns();
    retire_harvest(recorder);
    recorder->harvest = TAKE(harvest);
    r = harvest_start(recorder->harvest, error);
    note_gap(recorder, stopped_ns, "the configuration was being reloaded");
    // So that the next reload tries again.
    if (r < 0)
        recorder->config.frequency = 0;
    return r;
}

int recorder_capture(struct recorder *recorder, struct capture *capture) {
    struct round *round = recorder->harvest->running ? round_new(&recorder->arena) : NULL;
    if (!round)
        return recorder->harvest->running ? -ENOMEM : -ESHUTDOWN;
    round->capture = capture;
    recorder->pipeline->deadline_ns = now_ns() + DRAIN_DEADLINE_NS;
    harvest_drain(recorder->harvest, round);
    return 0;
}

static void peek(struct task *task) {
    struct capture *capture = CONTAINER_OF(task, struct capture, task);
    struct pipeline *pipeline = capture->peeked->links.context;
    capture->end_ns = pipeline->figures.round_ns;
    capture_fill(capture, capture->peeked, pipeline->history);
    mailbox_post(pipeline->main_mailbox, task, capture->done);
}

void recorder_peek(struct recorder *recorder, struct capture *capture) {
    capture->peeked = recorder->harvest;
    mailbox_post(&recorder->pipeline->mailbox, &capture->task, peek);
}

int recorder_add_notes(struct recorder *recorder, const struct history_note *notes, size_t count) {
    return pipeline_post_notes(recorder->pipeline, notes, count);
}

int recorder_watch_waits(struct recorder *recorder, const uint64_t *lengths_ns, size_t count,
                         long_wait_handler *on_wait, void *context) {
    return watch_set(&recorder->pipeline->watch, lengths_ns, count, on_wait, context);
}

int recorder_store_fd(const struct recorder *recorder) {
    return recorder->pipeline->history->store.fd;
}

uint64_t recorder_lag_ns(const struct recorder *recorder) {
    uint64_t round_ns = recorder->pipeline->figures.round_ns;
    return now_ns() - round_ns;
}

static json_object *describe_source(const struct source *source) {
    json_object *event = json_object_new_object();
    int cpus = 0;
    for (int cpu = 0; cpu < source->cpu_limit; cpu++)
        cpus += source->cpus[cpu].offline_ns == 0;
    json_set_text(&event, "name", source->event.name);
    json_set_int(&event, "frequency", (int64_t)source_rate(source));
    json_set_int(&event, "period", (int64_t)source->event.period);
    json_set_int(&event, "cpus", cpus);
    json_set_int(&event, "ring_bytes", (int64_t)source->ring_bytes);
    json_set_int(&event, "lost_samples", (int64_t)source->lost);
    return event;
}

void recorder_describe(const struct recorder *recorder, json_object **status) {
    const struct pipeline_figures *figures = &recorder->pipeline->figures;
    json_object *events = json_object_new_array();
    for (size_t i = 0; i < recorder->harvest->source_count; i++)
        if (recorder->harvest->sources[i] != recorder->harvest->waits.source)
            json_push(&events, describe_source(recorder->harvest->sources[i]));
    uint64_t start_ns = figures->start_ns;
    json_set_bool(status, "recording", recorder->harvest->running);
    json_set_text(status, "state",
                  ring_state_name(recorder->harvest->running ? RING_RUNNING : RING_NOT_READY));
    json_set(status, "events", events);
    json_set(status, "waits", waits_describe_status(&recorder->harvest->waits));
    json_set_int(status, "history_ns",
                 (int64_t)MIN(now_ns() - start_ns, recorder->config.history_ns));
    json_set_int(status, "history_limit_ns", (int64_t)recorder->config.history_ns);
    json_set_int(status, "history_bytes", (int64_t)figures->history_bytes);
    json_set_int(status, "history_limit_bytes", (int64_t)limits_of(&recorder->config).size_bytes);
    json_set_int(status, "samples", (int64_t)figures->history_samples);
    json_set_int(status, "lost_samples", (int64_t)figures->lost_samples);
    json_set_int(status, "processes", (int64_t)figures->processes);
    json_set_int(status, "resolver_restarts", (int64_t)recorder->pipeline->batch.link.failures);
}
