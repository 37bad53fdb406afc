#include "daemon/recorder/pipeline/pipeline.h"

#include "daemon/sources/waits/blocked.h"

#include <malloc.h>
#include <poll.h>

// Slewing moves both clocks alike, so any more than the error of reading them is a step.
#define CLOCK_STEP_NS ((int64_t)(2 * NS_PER_MS))

static void flush(void *batch) {
    batch_flush(batch);
}

int pipeline_new(struct history *history, struct sideband *sideband, struct arena *arena,
                 int root_fd, int proc_fd, struct mailbox *main_mailbox, struct pipeline **result) {
    struct pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline) {
        history_free(history);
        return -ENOMEM;
    }
    pipeline->main_mailbox = main_mailbox;
    pipeline->history = history;
    pipeline->deadline_ns = UINT64_MAX;
    pipeline->figures.round_ns = pipeline->figures.start_ns = now_ns();
    pipeline->replay = (struct replay){proc_fd,
                                       sideband,
                                       history,
                                       kernel_new(root_fd),
                                       .flush = flush,
                                       &pipeline->batch,
                                       &pipeline->deadline_ns};
    watch_init(&pipeline->watch, main_mailbox);
    replay_init(&pipeline->replay);
    batch_init(&pipeline->batch, &pipeline->replay, arena);
    int r = mailbox_open(&pipeline->mailbox) ?: pipeline->replay.kernel ? 0 : -ENOMEM;
    r = r ?: link_start(&pipeline->batch.link);
    if (r < 0)
        pipeline_free(pipeline);
    else
        *result = pipeline;
    return r;
}

static void note_loss(struct pipeline *pipeline, const struct queued_loss *loss,
                      uint32_t cpu_plus_one) {
    (void)history_add_note(pipeline->history,
                           (struct history_note){NOTE_LOSS, loss->start_ns,
                                                 loss->end_ns - loss->start_ns,
                                                 (int64_t)loss->count, cpu_plus_one,
                                                 loss->source->event.name, loss->cause});
    if (loss->source->event.kind == STREAM_CPU || loss->source->event.kind == STREAM_EVENT)
        pipeline->figures.lost_samples += loss->count;
}

static void attach_stream(struct history *history, struct source *source) {
    const struct event *event = &source->event;
    struct chunk_stream description = {
        .period = event->period, .kind = event->kind, .untimed = event->untimed};
    memcpy(description.name, event->name, sizeof description.name);
    source->stream = history_stream(history, &description);
    if (source->stream && history_samples(source->stream) == 0)
        source->stream->evicted_ns = source->started_ns;
}

static void store_samples(struct pipeline *pipeline, struct round *round) {
    round_sort(round);
    replay_fetch(&pipeline->replay);
    for (uint32_t i = 0; i < round->samples.count; i++) {
        const struct queued_sample *sample = &round_samples(round)[i];
        replay_until(&pipeline->replay, sample->time_ns);
        if (sample->source->stream)
            batch_add(&pipeline->batch, sample);
        else
            sample->source->unstored++;
        if (sample->source->event.kind == STREAM_WAITS)
            watch_ended(&pipeline->watch, &pipeline->replay, round->arena, sample);
    }
    replay_until(&pipeline->replay, round->horizon_ns);
    batch_flush(&pipeline->batch);
}

static void store_losses(struct pipeline *pipeline, const struct round *round) {
    for (uint32_t i = 0; i < round->losses.count; i++) {
        const struct queued_loss *loss = table_row(&round->losses, i);
        note_loss(pipeline, loss, loss->cpu + 1);
    }
    for (size_t i = 0; i < round->harvest->source_count; i++) {
        struct source *source = round->harvest->sources[i];
        if (source->unstored > 0)
            note_loss(pipeline,
                      &(struct queued_loss){source, "out of memory",
                                            MIN(pipeline->figures.round_ns, round->horizon_ns),
                                            round->horizon_ns, source->unstored},
                      0);
        source->unstored = 0;
    }
}

static void publish_figures(struct pipeline *pipeline, uint64_t time_ns) {
    const struct history *history = pipeline->history;
    uint64_t samples = 0, start_ns = time_ns;
    for (const struct history_stream *stream = history->streams->next; stream;
         stream = stream->next) {
        samples += history_samples(stream);
        start_ns = MIN(start_ns, history_start_ns(history, stream, time_ns));
    }
    pipeline->figures.start_ns = start_ns;
    pipeline->figures.history_samples = samples;
    pipeline->figures.history_bytes = history_bytes(history);
    pipeline->figures.processes = HASH_COUNT(pipeline->replay.processes.by_pid);
    pipeline->figures.round_ns = time_ns;
}

static void complete_capture(struct pipeline *pipeline, const struct round *round) {
    CLEANUP(buffer_release) struct buffer ongoing = {0};
    struct capture *capture = round->capture;
    const struct waits *waits = &round->harvest->waits;
    if (waits->probe &&
        (!round->survey || survey_store(round->survey, waits, round, &pipeline->batch,
                                        &capture->chunks, &ongoing) < 0))
        note_loss(pipeline,
                  &(struct queued_loss){waits->source, "blocked threads could not be listed",
                                        capture->end_ns, capture->end_ns},
                  0);
    batch_fetch_late_names(&pipeline->batch, true);
    pipeline->deadline_ns = UINT64_MAX;
    capture_fill(capture, round->harvest, pipeline->history);
    buffer_put(&capture->chunks, ongoing.data, ongoing.size);
    capture->status = capture->status ?: buffer_status(&capture->chunks);
    mailbox_post(pipeline->main_mailbox, &capture->task, capture->done);
}

static void run_round(struct task *task) {
    struct round *round = CONTAINER_OF(task, struct round, task);
    struct pipeline *pipeline = round->pipeline;
    struct history *history = pipeline->history;
    uint64_t horizon_ns = round->horizon_ns, serials = history->serials;
    int64_t offset_ns = wall_offset_ns();
    if (llabs(offset_ns - history->wall_offset_ns) > CLOCK_STEP_NS)
        history_set_wall_offset(history, offset_ns, horizon_ns);
    for (size_t i = 0; i < round->harvest->source_count; i++)
        if (!round->harvest->sources[i]->stream)
            attach_stream(history, round->harvest->sources[i]);
    if (round->survey)
        survey_settle(round->survey, &round->harvest->waits,
                      replay_job_deadline_ns(&pipeline->replay));
    store_samples(pipeline, round);
    vitals_store(&round->vitals, history);
    store_losses(pipeline, round);
    history_note_late_losses(history);
    bool has_capture = round->capture;
    if (has_capture)
        complete_capture(pipeline, round);
    else
        batch_fetch_late_names(&pipeline->batch, false);
    watch_blocked(&pipeline->watch, &pipeline->replay, round->harvest->waits.probe);
    round_free(round);

    history_commit(history, horizon_ns);
    processes_reap(&pipeline->replay.processes, horizon_ns);
    files_sweep(sideband_files(pipeline->replay.sideband), horizon_ns);
    arena_trim(pipeline->batch.arena, horizon_ns);
    publish_figures(pipeline, horizon_ns);
    // Encoding a chunk leaves megabytes of free heap behind.
    if (has_capture || history->serials != serials)
        malloc_trim(0);
}

void pipeline_post_round(void *context, struct round *round) {
    round->pipeline = context;
    mailbox_post(&round->pipeline->mailbox, &round->task, run_round);
}

static void free_harvest(struct task *task) {
    harvest_free(CONTAINER_OF(task, struct harvest, task));
}

void pipeline_post_retired(struct pipeline *pipeline, struct harvest *harvest) {
    mailbox_post(&pipeline->mailbox, &harvest->task, free_harvest);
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

static const char *copy_string(char **space, const char *text) {
    const char *copy = *space;
    *space = stpcpy(*space, text ?: "") + 1;
    return copy;
}

int pipeline_post_notes(struct pipeline *pipeline, const struct history_note *notes, size_t count) {
    size_t size = sizeof(struct notes_task) + count * sizeof *notes;
    for (size_t i = 0; i < count; i++)
        size += strlen(notes[i].key ?: "") + strlen(notes[i].text ?: "") + 2;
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

struct limits_task {
    struct task task;
    struct history *history;
    struct history_limits limits;
};

static void set_limits(struct task *task) {
    struct limits_task *limits = CONTAINER_OF(task, struct limits_task, task);
    limits->history->limits = limits->limits;
    free(limits);
}

int pipeline_post_limits(struct pipeline *pipeline, struct history_limits limits) {
    struct limits_task *task = malloc(sizeof *task);
    if (!task)
        return -ENOMEM;
    *task = (struct limits_task){.history = pipeline->history, limits};
    mailbox_post(&pipeline->mailbox, &task->task, set_limits);
    return 0;
}

static void *run(void *argument) {
    struct pipeline *pipeline = argument;
    replay_seed(&pipeline->replay);
    malloc_trim(0);
    while (!pipeline->stopping) {
        poll(&(struct pollfd){pipeline->mailbox.fd, POLLIN, 0}, 1, -1);
        mailbox_run(&pipeline->mailbox);
    }
    return NULL;
}

int pipeline_start(struct pipeline *pipeline) {
    int r = thread_start(&pipeline->thread, "profd-pipeline", run, pipeline);
    pipeline->running = r == 0;
    return r;
}

static void stop(struct task *task) {
    CONTAINER_OF(task, struct pipeline, stop_task)->stopping = true;
}

void pipeline_free(struct pipeline *pipeline) {
    if (!pipeline)
        return;
    if (pipeline->running) {
        pipeline->deadline_ns = now_ns() + NS_PER_SEC;
        mailbox_post(&pipeline->mailbox, &pipeline->stop_task, stop);
        pthread_join(pipeline->thread, NULL);
    }
    watch_release(&pipeline->watch);
    batch_release(&pipeline->batch);
    replay_release(&pipeline->replay);
    kernel_free(pipeline->replay.kernel);
    history_free(pipeline->history);
    mailbox_release(&pipeline->mailbox);
    free(pipeline);
}
