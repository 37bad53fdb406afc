#include "daemon/recorder/pipeline/batch.h"

#include "daemon/base/log.h"
#include "daemon/recorder/tracking/space.h"
#include "daemon/sources/waits/entry.h"

#define MAX_ENTRIES 1024
#define MAX_ATTEMPTS 4
#define MAX_DEFINITIONS 100000
#define EXITED_ID UINT32_MAX // What the kernel reports once a task's ids are freed.

void batch_init(struct batch *batch, struct replay *replay, struct arena *arena) {
    batch->replay = replay;
    batch->arena = arena;
    batch->link = (struct link){.arena_fd = arena->fd, .deadline_ns = replay->deadline_ns};
    batch->entries = TABLE_OF(struct batch_entry);
    batch->asked = batch->frames = TABLE_OF(uint32_t);
    batch->definitions = TABLE_OF(struct definition);
}

void batch_release(struct batch *batch) {
    link_release(&batch->link);
    table_release(&batch->entries);
    table_release(&batch->asked);
    table_release(&batch->definitions);
    table_release(&batch->frames);
    buffer_release(&batch->commands);
    buffer_release(&batch->results);
}

static bool passes(const struct batch *batch, const struct queued_sample *sample,
                   enum kernel_landmark landmark) {
    return kernel_chain_passes(batch->replay->kernel, landmark, batch_words(batch, sample->offset),
                               sample->kernel_depth);
}

static bool is_idle(const struct batch *batch, const struct queued_sample *sample) {
    const struct event *event = &sample->source->event;
    return sample->pid == 0 && sample->register_count == 0 && sample->user_depth == 0 &&
           (event->kind == STREAM_CPU || event->type == PERF_TYPE_HARDWARE) &&
           !passes(batch, sample, LANDMARK_SOFTIRQ);
}

static void choose_user_stack(const struct batch *batch, struct batch_entry *entry,
                              struct process *process) {
    const struct queued_sample *sample = entry->sample;
    if (sample->source->event.call_graph == CALL_GRAPH_NO)
        entry->truncation = TRUNCATION_NOT_ASKED;
    if ((sample->register_count == 0 && sample->user_depth == 0) || sample->tid == EXITED_ID ||
        passes(batch, sample, LANDMARK_NO_USER_STACK))
        return;
    entry->truncation = entry->truncation ?: TRUNCATION_NO_MAPPING;
    if (!process || !process->space || sample->time_ns < process->mappings_ns)
        return;
    entry->process = process;
    entry->space = process->space;
    process->references++;
    process->space->references++;
}

void batch_add(struct batch *batch, const struct queued_sample *sample) {
    if (is_idle(batch, sample))
        return;
    if (batch->entries.count >= MAX_ENTRIES)
        batch_flush(batch);
    struct thread *thread =
        sample->pid == 0 || sample->tid == EXITED_ID
            ? NULL
            : replay_find_thread(batch->replay, sample->pid, sample->tid, sample->time_ns);
    int thread_row = batch_store_thread(sample, thread);
    int row = thread_row < 0 ? thread_row : table_extend(&batch->entries, 1);
    if (row < 0) {
        sample->source->unstored++;
        return;
    }
    struct batch_entry *entry = table_row(&batch->entries, (uint32_t)row);
    *entry = (struct batch_entry){.sample = sample, .thread_row = (uint32_t)thread_row};
    choose_user_stack(batch, entry, thread ? thread->process : NULL);
    entry->value = sample->period;
    entry->flags = sample->flags;
    if (sample->source->event.kind == STREAM_WAITS)
        wait_complete_entry(batch, entry);
}

static void put_entry(struct buffer *commands, const struct batch_entry *entry) {
    const struct queued_sample *sample = entry->sample;
    if (!sample) {
        buffer_put_varint(commands, COMMAND_LATE_NAMES);
        buffer_put_varint(commands, entry->process->serial);
        buffer_put_varint(commands, entry->process->live_threads == 0);
        return;
    }
    space_put_commands(entry->space, commands);
    const struct sample_command command = {
        .space = entry->space->id,
        .process = entry->process->serial,
        .chunk = sample->source->stream->serial,
        .is_compat = sample->abi == PERF_SAMPLE_REGS_ABI_32,
        .chain = queued_user_chain(sample),
        .chain_length = sample->user_depth,
        .registers = queued_registers(sample),
        .register_count = sample->register_count,
        .stack = queued_stack(sample),
        .stack_bytes = sample->stack_bytes,
    };
    buffer_put_varint(commands, COMMAND_SAMPLE);
    for (const uint64_t *word = (const uint64_t *)&command; word < (const uint64_t *)(&command + 1);
         word++)
        buffer_put_varint(commands, *word);
}

static int ask_resolver(struct batch *batch) {
    struct buffer *dropped = &batch->replay->processes.dropped_spaces;
    buffer_clear(&batch->commands);
    buffer_put(&batch->commands, dropped->data, dropped->size);
    batch->commands.failed |= dropped->failed;
    buffer_clear(dropped);
    if (batch->definitions.count > MAX_DEFINITIONS) {
        buffer_put_varint(&batch->commands, COMMAND_FORGET);
        table_clear(&batch->definitions);
    }
    for (uint32_t i = 0; i < batch->asked.count; i++)
        put_entry(&batch->commands, batch_asked_entry(batch, i));
    struct link_handler handler = batch_handler(batch);
    return link_exchange(&batch->link, &batch->commands, &handler, &batch->results)
               ?: batch_parse_results(batch);
}

// Returns whether something was found at fault, and will be skipped for a while.
static bool blame(const struct batch *batch, int code) {
    const char *what = code == -ETIMEDOUT || code == -ETIME ? "hung" : "failed";
    const struct batch_entry *entry =
        batch_asked_entry(batch, batch->link.progress->sample_plus_one - 1);
    uint64_t address = batch->link.progress->address;
    const struct range *range =
        entry && entry->space ? ranges_find(&entry->space->ranges, address) : NULL;
    struct file *file = range ? file_of_owner(range->owner) : NULL;
    bool is_its_fault = code == -ETIMEDOUT || code == -EPIPE;
    if (is_its_fault && file) {
        blame_add(&file->blame);
        log_warning("the resolver %s on %s, whose frames will have no names for %ju s", what,
                    file->path, (uintmax_t)(file->blame.duration_ns / NS_PER_SEC));
    } else if (is_its_fault && entry && entry->process->jit) {
        blame_add(&entry->process->jit->blame);
        log_warning("the resolver %s on the JIT map of process %u, which will be skipped for now",
                    what, entry->process->pid);
    } else {
        log_warning("the resolver %s (%s), and is being replaced", what, strerror(-code));
        return false;
    }
    return true;
}

static void resolve(struct batch *batch) {
    int r = 0;
    table_clear(&batch->asked);
    for (uint32_t row = 0; row < batch->entries.count && r >= 0; row++)
        if (((struct batch_entry *)table_row(&batch->entries, row))->process)
            r = table_append(&batch->asked, &row);
    if (r >= 0 && batch->asked.count == 0)
        return;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && r >= 0; attempt++) {
        if (now_ns() > *batch->replay->deadline_ns || link_start(&batch->link) < 0)
            break;
        int code = ask_resolver(batch);
        if (code == 0)
            return;
        link_fail(&batch->link, blame(batch, code));
        batch->replay->processes.resolver_generation++;
        table_clear(&batch->definitions);
        buffer_clear(&batch->replay->processes.dropped_spaces);
    }
    batch_do_without_results(batch);
}

void batch_flush(struct batch *batch) {
    resolve(batch);
    for (uint32_t row = 0; row < batch->entries.count; row++) {
        struct batch_entry *entry = table_row(&batch->entries, row);
        if (entry->sample)
            batch_store(batch, entry);
        space_unref(entry->space);
        process_unref(entry->process);
    }
    table_clear(&batch->entries);
    struct history *history = batch->replay->history;
    for (struct history_stream *stream = history->streams; stream; stream = stream->next)
        history_seal_if_full(history, stream, 0);
}

void batch_fetch_late_names(struct batch *batch, bool of_all) {
    struct jit_state *jit, *next;
    DL_FOREACH (batch->replay->processes.jit, jit)
        if ((of_all || jit->process->live_threads == 0) &&
            table_append(&batch->entries, &(struct batch_entry){.process = jit->process}) >= 0)
            jit->process->references++;
    if (batch->entries.count > 0)
        batch_flush(batch);
    DL_FOREACH_SAFE (batch->replay->processes.jit, jit, next)
        if (jit->process->live_threads == 0)
            processes_forget_jit(&batch->replay->processes, jit);
}
