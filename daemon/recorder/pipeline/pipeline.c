#include "daemon/recorder/pipeline/pipeline.h"

#include "daemon/base/log.h"
#include "daemon/recorder/pipeline/batch.h"
#include "daemon/recorder/pipeline/header.h"
#include "daemon/recorder/tracking/audit.h"

#include <malloc.h>
#include <poll.h>

// Slewing moves both clocks alike, so any more than the error of reading them is a step.
#define CLOCK_STEP_NS ((int64_t)(2 * NS_PER_MS))
// Over one History=, all tenants together can add about twice this part of HistorySize=.
#define DETAIL_DIVISOR 3
#define MIN_DETAIL_BYTES (128 * KIB)

struct pipeline {
    // Fixed.
    struct pipeline_links links;
    struct mailbox mailbox;

    // The main thread's.
    pthread_t thread;
    bool is_running;
    struct task stop_task;

    // Shared, under the lock.
    pthread_mutex_t lock;
    struct history_limits limits;
    struct pipeline_figures published;
    struct overruns overruns; // It has a lock of its own.

    // The pipeline thread's.
    bool is_stopping;
    struct history *history;
    struct kernel *kernel;
    struct replay replay;
    struct audit audit;
    struct resolution resolution;
    struct batch batch;
    const struct feed_set *feeds; // NULL before the first round.
    struct chunk_writer writers[FEED_SET_MAX];
    size_t writer_count;
    uint64_t round_ns;
    uint64_t lost_samples;
};

static void note_loss(struct pipeline *pipeline, const struct queued_loss *loss) {
    const struct event *event = &loss->feed->event;
    struct history_note note = {.kind = NOTE_LOSS,
                                .time_ns = loss->start_ns,
                                .duration_ns = loss->end_ns - loss->start_ns,
                                .value = (int64_t)loss->count,
                                .cpu_plus_one = loss->cpu == LOSS_ANY_CPU ? 0 : loss->cpu + 1,
                                .key = event->name,
                                .text = loss->cause};
    (void)history_add_note(pipeline->history, note);
    if (event->kind == STREAM_CPU || event->kind == STREAM_EVENT)
        pipeline->lost_samples += loss->count;
}

static bool was_being_recorded(const struct pipeline *pipeline, const struct feed *feed) {
    for (size_t i = 0; i < pipeline->writer_count; i++)
        if (streq(pipeline->writers[i].feed->event.name, feed->event.name))
            return true;
    return false;
}

// A stream that has older samples was not recorded since, unless another rate took its place.
static void note_beginning(struct pipeline *pipeline, struct chunk_writer *writer) {
    struct history_stream *stream = writer->stream;
    const struct feed *feed = writer->feed;
    if (!stream || stream->users > 1)
        return;
    if (history_samples(stream) == 0) {
        stream->evicted_ns = feed->started_ns;
        return;
    }
    if (pipeline->feeds && !was_being_recorded(pipeline, feed))
        note_loss(pipeline,
                  &(struct queued_loss){.feed = feed,
                                        .cause = "not in the configuration",
                                        .start_ns = MIN(stream->closed_ns, feed->started_ns),
                                        .end_ns = feed->started_ns,
                                        .cpu = LOSS_ANY_CPU});
}

static void close_writers(struct pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->writer_count; i++)
        chunk_writer_close(&pipeline->writers[i]);
    pipeline->writer_count = 0;
}

// The new writers are opened first, so that a stream that both sets have stays open.
static void change_feeds(struct pipeline *pipeline, const struct feed_set *feeds) {
    struct chunk_writer writers[FEED_SET_MAX];
    for (size_t i = 0; i < feeds->count; i++) {
        chunk_writer_open(&writers[i], &pipeline->batch.writers, feeds->feeds[i],
                          pipeline->history);
        note_beginning(pipeline, &writers[i]);
    }
    close_writers(pipeline);
    memcpy(pipeline->writers, writers, feeds->count * sizeof *writers);
    pipeline->writer_count = feeds->count;
    pipeline->feeds = feeds;
}

static void follow_limits(struct pipeline *pipeline) {
    LOCKED(&pipeline->lock);
    struct history_limits limits = pipeline->limits;
    pipeline->history->limits = limits;
    tenants_set_budget(pipeline->links.tracking->tenants, BUDGET_HISTORY,
                       (int64_t)MAX(limits.size_bytes / DETAIL_DIVISOR, MIN_DETAIL_BYTES),
                       limits.age_ns);
}

static void begin_round(struct pipeline *pipeline, const struct round *round) {
    int64_t offset_ns = wall_offset_ns();
    if (llabs(offset_ns - pipeline->history->wall_offset_ns) > CLOCK_STEP_NS)
        history_set_wall_offset(pipeline->history, offset_ns, round->horizon_ns);
    follow_limits(pipeline);
    tenants_advance(pipeline->links.tracking->tenants, round->horizon_ns);
    if (round->feeds != pipeline->feeds)
        change_feeds(pipeline, round->feeds);
    for (size_t i = 0; i < pipeline->writer_count; i++) {
        if (pipeline->writers[i].stream)
            continue;
        chunk_writer_attach(&pipeline->writers[i]);
        note_beginning(pipeline, &pipeline->writers[i]);
    }
}

static struct source_store store_of(struct pipeline *pipeline) {
    return (struct source_store){
        .history = pipeline->history, .replay = &pipeline->replay, .batch = &pipeline->batch};
}

static void store_samples(struct pipeline *pipeline, struct round *round) {
    const struct source_store store = store_of(pipeline);
    round_sort(round);
    replay_fetch(&pipeline->replay);
    for (uint32_t i = 0; i < round->samples.count; i++) {
        const struct queued_sample *sample = &round_samples(round)[i];
        struct source *source = round->feeds->feeds[sample->feed]->source;
        struct sample_details details = {.value = sample->period, .flags = sample->flags};
        replay_until(&pipeline->replay, sample->time_ns);
        if (source->type->complete)
            source->type->complete(source, &store, sample, &details);
        batch_add(&pipeline->batch, &pipeline->writers[sample->feed], sample, details);
    }
    replay_until(&pipeline->replay, round->horizon_ns);
    batch_flush(&pipeline->batch);
}

static void store_parts(struct pipeline *pipeline, const struct round *round) {
    const struct source_list *list = pipeline->links.sources;
    const struct source_store store = store_of(pipeline);
    for (size_t i = 0; i < list->count; i++)
        if (list->sources[i]->type->store)
            list->sources[i]->type->store(list->sources[i], &store, round);
}

static void store_losses(struct pipeline *pipeline, const struct round *round) {
    for (uint32_t i = 0; i < round->losses.count; i++)
        note_loss(pipeline, table_row(&round->losses, i));
    for (size_t i = 0; i < pipeline->writer_count; i++) {
        struct chunk_writer *writer = &pipeline->writers[i];
        if (writer->unstored == 0)
            continue;
        note_loss(pipeline,
                  &(struct queued_loss){.feed = writer->feed,
                                        .cause = "out of memory",
                                        .start_ns = MIN(pipeline->round_ns, round->horizon_ns),
                                        .end_ns = round->horizon_ns,
                                        .count = writer->unstored,
                                        .cpu = LOSS_ANY_CPU});
        writer->unstored = 0;
    }
    history_note_late_losses(pipeline->history);
}

static uint64_t oldest_wanted_ns(const struct pipeline *pipeline, const struct capture *capture) {
    uint64_t age_ns = MIN(capture->end_ns, pipeline->history->limits.age_ns);
    return MAX(capture->since_ns, capture->end_ns - age_ns);
}

static void fill_capture(struct pipeline *pipeline, struct capture *capture, uint64_t pause_ns,
                         struct history *annex, uint64_t cut_ns) {
    struct header_facts facts = {.history = pipeline->history,
                                 .sources = pipeline->links.sources,
                                 .writers = pipeline->writers,
                                 .writer_count = pipeline->writer_count,
                                 .since_ns = oldest_wanted_ns(pipeline, capture),
                                 .end_ns = capture->end_ns,
                                 .pause_ns = pause_ns};
    capture->header = header_describe(&facts);
    capture->status = -ENOMEM;
    if (capture->header)
        capture->status = history_export(pipeline->history, annex, cut_ns, &capture->chunks);
    mailbox_post(pipeline->links.main_mailbox, &capture->task, capture->done);
}

static void collect_overruns(struct pipeline *pipeline, const struct round *round) {
    overruns_collect(&pipeline->overruns, &pipeline->replay.processes, pipeline->history,
                     round->horizon_ns, round->wants_all_losses);
}

static void complete_capture(struct pipeline *pipeline, const struct round *round) {
    const struct source_list *list = pipeline->links.sources;
    const struct source_store store = store_of(pipeline);
    CLEANUP(history_freep) struct history *annex = NULL;
    (void)history_new_annex(pipeline->history, &annex);
    for (size_t i = 0; i < list->count; i++)
        if (list->sources[i]->type->capture)
            list->sources[i]->type->capture(list->sources[i], &store, round, annex);
    batch_fetch_late_names(&pipeline->batch, true);
    collect_overruns(pipeline, round);
    pipeline->links.tracking->deadline_ns = UINT64_MAX;
    struct capture *capture = round->capture;
    capture->end_ns = round->drained_ns;
    fill_capture(pipeline, capture, round->pause_ns, annex, oldest_wanted_ns(pipeline, capture));
}

static void publish_figures(struct pipeline *pipeline) {
    const struct history *history = pipeline->history;
    const struct chunk_writer *first = &pipeline->writers[0];
    struct pipeline_figures figures = {.round_ns = pipeline->round_ns,
                                       .start_ns = pipeline->round_ns,
                                       .history_bytes = history_bytes(history),
                                       .lost_samples = pipeline->lost_samples,
                                       .processes = HASH_COUNT(pipeline->replay.processes.by_pid)};
    for (const struct history_stream *stream = history->streams->next; stream;
         stream = stream->next) {
        figures.history_samples += history_samples(stream);
        // An event that a reload has replaced covers the time before.
        if (stream == first->stream || stream->users == 0)
            figures.start_ns =
                MIN(figures.start_ns, history_start_ns(history, stream, figures.round_ns));
    }
    LOCKED(&pipeline->lock);
    pipeline->published = figures;
}

static void end_round(struct pipeline *pipeline, uint64_t horizon_ns) {
    history_commit(pipeline->history, horizon_ns);
    audit_run(&pipeline->audit, &pipeline->replay, horizon_ns);
    processes_reap(&pipeline->replay.processes, horizon_ns);
    files_sweep(pipeline->links.tracking->files, horizon_ns);
    arena_trim(pipeline->links.arena, horizon_ns);
    pipeline->round_ns = horizon_ns;
    publish_figures(pipeline);
}

static void run_round(struct task *task) {
    struct round *round = CONTAINER_OF(task, struct round, task);
    struct pipeline *pipeline = round->receiver;
    uint64_t horizon_ns = round->horizon_ns;
    uint64_t serials = pipeline->history->serials;
    begin_round(pipeline, round);
    store_samples(pipeline, round);
    store_losses(pipeline, round);
    store_parts(pipeline, round);
    bool has_capture = round->capture;
    if (has_capture) {
        complete_capture(pipeline, round);
    } else {
        batch_fetch_late_names(&pipeline->batch, false);
        collect_overruns(pipeline, round);
    }
    round_free(round);
    end_round(pipeline, horizon_ns);
    // Encoding a chunk leaves megabytes of free heap behind.
    if (has_capture || pipeline->history->serials != serials)
        malloc_trim(0);
}

void pipeline_post_round(void *context, struct round *round) {
    struct pipeline *pipeline = context;
    round->receiver = pipeline;
    mailbox_post(&pipeline->mailbox, &round->task, run_round);
}

static void peek(struct task *task) {
    struct capture *capture = CONTAINER_OF(task, struct capture, task);
    struct pipeline *pipeline = capture->receiver;
    capture->end_ns = pipeline->round_ns;
    // A chunk that was cut at the age limit would be a new block every time.
    fill_capture(pipeline, capture, 0, NULL, 0);
}

void pipeline_post_peek(struct pipeline *pipeline, struct capture *capture) {
    capture->receiver = pipeline;
    mailbox_post(&pipeline->mailbox, &capture->task, peek);
}

static void free_feeds(struct task *task) {
    feed_set_free(CONTAINER_OF(task, struct feed_set, task));
}

void pipeline_post_old_feeds(struct pipeline *pipeline, struct feed_set *feeds) {
    mailbox_post(&pipeline->mailbox, &feeds->task, free_feeds);
}

struct notes_task {
    struct task task;
    struct history *history;
    size_t count;
    struct history_note notes[]; // And then their strings.
};

static void add_notes(struct task *task) {
    struct notes_task *notes = CONTAINER_OF(task, struct notes_task, task);
    for (size_t i = 0; i < notes->count; i++)
        (void)history_add_note(notes->history, notes->notes[i]);
    free(notes);
}

static size_t string_bytes(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

static const char *copy_string(char **space, const char *text) {
    if (!text)
        return NULL;
    const char *copy = *space;
    *space = stpcpy(*space, text) + 1;
    return copy;
}

int pipeline_post_notes(struct pipeline *pipeline, const struct history_note *notes, size_t count) {
    size_t size = sizeof(struct notes_task) + count * sizeof *notes;
    for (size_t i = 0; i < count; i++)
        size += string_bytes(notes[i].key) + string_bytes(notes[i].text);
    struct notes_task *task = malloc(size);
    if (!task)
        return -ENOMEM;
    task->history = pipeline->history;
    task->count = count;
    char *space = (char *)&task->notes[count];
    for (size_t i = 0; i < count; i++) {
        task->notes[i] = notes[i];
        task->notes[i].key = copy_string(&space, notes[i].key);
        task->notes[i].text = copy_string(&space, notes[i].text);
    }
    mailbox_post(&pipeline->mailbox, &task->task, add_notes);
    return 0;
}

void pipeline_set_limits(struct pipeline *pipeline, struct history_limits limits) {
    LOCKED(&pipeline->lock);
    pipeline->limits = limits;
}

struct pipeline_figures pipeline_read_figures(struct pipeline *pipeline) {
    LOCKED(&pipeline->lock);
    struct pipeline_figures figures = pipeline->published;
    figures.resolver_restarts = pipeline->resolution.client.failures;
    return figures;
}

void pipeline_read_overruns(struct pipeline *pipeline, struct overrun_list *list) {
    overruns_read(&pipeline->overruns, list);
}

static void on_remap(void *context) {
    struct pipeline *pipeline = context;
    batch_flush(&pipeline->batch);
}

static void on_gap(void *context, uint64_t start_ns, uint64_t end_ns) {
    struct pipeline *pipeline = context;
    struct history_note note = {.kind = NOTE_LOSS,
                                .time_ns = start_ns,
                                .duration_ns = end_ns - MIN(start_ns, end_ns),
                                .key = "side-band",
                                .text = "process records were lost, and /proc was read again"};
    (void)history_add_note(pipeline->history, note);
}

static void load_kernel_symbols(void *kernel) {
    int r = kernel_load(kernel);
    if (r < 0)
        log_warning("kernel frames will have no names: /proc/kallsyms: %s. Run as root or with "
                    "CAP_SYSLOG, and keep kernel.kptr_restrict below 2",
                    strerror(-r));
}

static void *run(void *argument) {
    struct pipeline *pipeline = argument;
    replay_seed(&pipeline->replay, load_kernel_symbols, pipeline->kernel);
    malloc_trim(0);
    while (!pipeline->is_stopping) {
        poll(&(struct pollfd){.fd = pipeline->mailbox.fd, .events = POLLIN}, 1, -1);
        mailbox_run(&pipeline->mailbox);
    }
    return NULL;
}

int pipeline_new(struct history *history, struct pipeline_links links, struct pipeline **result) {
    struct pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline) {
        history_free(history);
        return -ENOMEM;
    }
    pipeline->links = links;
    pipeline->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pipeline->limits = history->limits;
    pipeline->history = history;
    pipeline->kernel = kernel_new(links.root_fd);
    pipeline->round_ns = now_ns();
    pipeline->published =
        (struct pipeline_figures){.round_ns = pipeline->round_ns, .start_ns = pipeline->round_ns};
    overruns_init(&pipeline->overruns, pipeline->round_ns);
    struct replay_listener listener = {.on_remap = on_remap, .on_gap = on_gap, .context = pipeline};
    replay_init(&pipeline->replay, links.tracking, pipeline->kernel, listener);
    int r = mailbox_open(&pipeline->mailbox);
    if (r == 0)
        r = resolution_init(&pipeline->resolution, links.tracking, &pipeline->replay.processes,
                            links.arena);
    if (r == 0 && !pipeline->kernel)
        r = -ENOMEM;
    if (r < 0) {
        pipeline_free(pipeline);
        return r;
    }
    batch_init(&pipeline->batch, &pipeline->replay, &pipeline->resolution, history);
    *result = pipeline;
    return 0;
}

int pipeline_start(struct pipeline *pipeline) {
    int r = thread_start(&pipeline->thread, "profd-pipeline", run, pipeline);
    pipeline->is_running = r == 0;
    return r;
}

static void stop(struct task *task) {
    CONTAINER_OF(task, struct pipeline, stop_task)->is_stopping = true;
}

void pipeline_free(struct pipeline *pipeline) {
    if (!pipeline)
        return;
    if (pipeline->is_running) {
        pipeline->links.tracking->deadline_ns = now_ns() + NS_PER_SEC;
        mailbox_post(&pipeline->mailbox, &pipeline->stop_task, stop);
        pthread_join(pipeline->thread, NULL);
    }
    // The history is not sealed, so the next run has its journal to go on from.
    for (size_t i = 0; i < pipeline->writer_count; i++)
        chunk_writer_release(&pipeline->writers[i]);
    batch_release(&pipeline->batch);
    replay_release(&pipeline->replay);
    resolution_release(&pipeline->resolution);
    kernel_free(pipeline->kernel);
    history_free(pipeline->history);
    mailbox_release(&pipeline->mailbox);
    free(pipeline);
}
