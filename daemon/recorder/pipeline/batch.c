#include "daemon/recorder/pipeline/batch.h"

#define MAX_ENTRIES 1024
#define EXITED_ID UINT32_MAX // What the kernel reports once a task's ids are freed.
#define LATE_NAME_BYTES 8    // In the history, apart from its text.

struct entry {
    struct chunk_writer *writer;
    struct resolved_sample resolved;
};

void batch_init(struct batch *batch, struct replay *replay, struct resolution *resolution,
                struct history *history) {
    batch->replay = replay;
    batch->resolution = resolution;
    batch->history = history;
    batch->writers.arena = resolution->arena;
    batch->writers.kernel = replay->kernel;
    batch->entries = TABLE_OF(struct entry);
    batch->requests = TABLE_OF(struct resolution_request);
}

void batch_release(struct batch *batch) {
    labels_release(&batch->labels);
    table_release(&batch->entries);
    table_release(&batch->requests);
}

static bool passes(const struct batch *batch, const struct queued_sample *sample,
                   enum kernel_landmark landmark) {
    const uint64_t *chain = queued_kernel_chain(batch->writers.arena, sample);
    return kernel_chain_passes(batch->replay->kernel, landmark, chain, sample->kernel_depth);
}

static bool has_user_side(const struct queued_sample *sample) {
    return sample->register_count > 0 || sample->user_depth > 0;
}

static bool is_idle(const struct batch *batch, const struct event *event,
                    const struct queued_sample *sample) {
    bool measures_time = event->kind == STREAM_CPU || event->type == PERF_TYPE_HARDWARE;
    return sample->pid == 0 && measures_time && !has_user_side(sample) &&
           !passes(batch, sample, LANDMARK_SOFTIRQ);
}

static const char *name_without_thread(const struct event *event,
                                       const struct queued_sample *sample) {
    if (sample->pid != 0)
        return sample->tid == EXITED_ID ? "[exited]" : "[unknown]";
    if (has_user_side(sample))
        return "[outside]"; // Our pid namespace.
    return event->kind == STREAM_CPU ? "[softirq]" : "swapper";
}

static uint32_t id_or_none(uint32_t id) {
    return id == EXITED_ID ? 0 : id;
}

static struct label *label_peer(struct batch *batch, struct sample_details details,
                                uint64_t time_ns) {
    if (details.peer_pid == 0 || details.peer_tid == 0)
        return NULL;
    const struct thread *thread =
        replay_find_thread(batch->replay, details.peer_pid, details.peer_tid, time_ns);
    return labels_get(&batch->labels, details.peer_pid, details.peer_tid, thread, "[unknown]");
}

// Returns why the stack ends where it does, if the resolver is not asked.
static enum truncation request_user_stack(struct batch *batch, const struct event *event,
                                          const struct queued_sample *sample,
                                          struct process *process) {
    bool has_call_graph = event->call_graph != CALL_GRAPH_NO;
    if (!has_user_side(sample) || sample->tid == EXITED_ID ||
        passes(batch, sample, LANDMARK_NO_USER_STACK))
        return has_call_graph ? TRUNCATION_NONE : TRUNCATION_NOT_ASKED;
    struct space *space = process ? replay_space_at(batch->replay, process, sample->time_ns) : NULL;
    if (!space)
        return has_call_graph ? TRUNCATION_NO_MAPPING : TRUNCATION_NOT_ASKED;
    if (!chunk_writer_has_room(process->tenant)) {
        tenant_count_refusals(process->tenant, BUDGET_HISTORY, process->pid, 1);
        return TRUNCATION_OVER_BUDGET;
    }
    struct resolution_request request = {.subject = {.process = process,
                                                     .space = space,
                                                     .tid = sample->tid,
                                                     .time_ns = sample->time_ns},
                                         .sample = sample,
                                         .tag = batch->entries.count - 1};
    if (table_append(&batch->requests, &request) >= 0) {
        process->references++;
        space->references++;
    }
    return TRUNCATION_OVERLOAD;
}

void batch_add(struct batch *batch, struct chunk_writer *writer, const struct queued_sample *sample,
               struct sample_details details) {
    const struct event *event = &writer->feed->event;
    if (is_idle(batch, event, sample))
        return;
    if (batch->entries.count >= MAX_ENTRIES)
        batch_flush(batch);
    struct entry entry = {.writer = writer, .resolved = {.sample = sample, .details = details}};
    entry.resolved.peer = label_peer(batch, details, sample->time_ns);
    struct thread *thread = NULL;
    if (sample->pid != 0 && sample->tid != EXITED_ID)
        thread = replay_find_thread(batch->replay, sample->pid, sample->tid, sample->time_ns);
    struct process *process = thread ? thread->process : NULL;
    entry.resolved.tenant = process ? process->tenant : NULL;
    entry.resolved.label =
        labels_get(&batch->labels, id_or_none(sample->pid), id_or_none(sample->tid), thread,
                   name_without_thread(event, sample));
    int row =
        writer->stream && entry.resolved.label ? table_append(&batch->entries, &entry) : -ENOMEM;
    if (row < 0) {
        label_unref(entry.resolved.peer);
        label_unref(entry.resolved.label);
        writer->unstored++;
        return;
    }
    struct entry *added = table_row(&batch->entries, (uint32_t)row);
    added->resolved.stack.truncation = request_user_stack(batch, event, sample, process);
}

static void store_entries_until(struct batch *batch, uint32_t end) {
    for (; batch->stored < end; batch->stored++) {
        struct entry *entry = table_row(&batch->entries, batch->stored);
        chunk_writer_store(entry->writer, entry->resolved);
        label_unref(entry->resolved.label);
        label_unref(entry->resolved.peer);
    }
}

static void on_stack(void *context, const struct resolution_request *request,
                     const struct stack_reply *stack, const struct chunk *frames,
                     uint64_t edition) {
    struct batch *batch = context;
    struct entry *entry = table_row(&batch->entries, request->tag);
    entry->resolved.stack = (struct user_stack){.frames = frames,
                                                .edition = edition,
                                                .rows = stack->frames,
                                                .count = stack->count,
                                                .truncation = stack->truncation};
    if (stack->truncation == TRUNCATION_STACK_COPY && request->sample->has_dropped_stack)
        entry->resolved.stack.truncation = TRUNCATION_OVERLOAD;
    store_entries_until(batch, request->tag + 1);
}

static void on_late_name(void *context, const struct resolution_request *request, uint64_t id,
                         const char *name) {
    struct batch *batch = context;
    const struct process *process = request->subject.process;
    struct claim claim = {.budget = BUDGET_HISTORY,
                          .amount = LATE_NAME_BYTES + (int64_t)strlen(name) / 2,
                          .pid = process->pid};
    struct history_note note = {.kind = NOTE_LATE_NAME,
                                .time_ns = batch->replay->tracking->now(),
                                .value = (int64_t)id,
                                .text = name};
    if (tenant_claim(process->tenant, claim))
        (void)history_add_note(batch->history, note);
}

void batch_flush(struct batch *batch) {
    struct resolution_listener listener = {
        .on_stack = on_stack, .on_late_name = on_late_name, .context = batch};
    const struct resolution_request *requests = batch->requests.rows;
    if (batch->requests.count > 0)
        resolution_run(batch->resolution, requests, batch->requests.count, &listener);
    store_entries_until(batch, batch->entries.count);
    for (uint32_t i = 0; i < batch->requests.count; i++) {
        space_unref(requests[i].subject.space);
        process_unref(requests[i].subject.process);
    }
    table_clear(&batch->requests);
    table_clear(&batch->entries);
    batch->stored = 0;
}

void batch_fetch_late_names(struct batch *batch, bool of_all) {
    struct processes *table = &batch->replay->processes;
    struct jit_state *jit, *next;
    DL_FOREACH (table->jit, jit) {
        struct resolution_request request = {.subject.process = jit->process};
        bool is_wanted = of_all || jit->process->live_threads == 0;
        if (is_wanted && table_append(&batch->requests, &request) >= 0)
            jit->process->references++;
    }
    batch_flush(batch);
    DL_FOREACH_SAFE (table->jit, jit, next)
        if (jit->process->live_threads == 0)
            processes_forget_jit(table, jit);
}
