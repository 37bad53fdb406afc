// Writes resolved samples into their stream's open chunk. This is where addresses end: nothing that
// is stored depends on where code was loaded.
#include "daemon/recorder/pipeline/batch.h"

#define MODULE_CHECK_NS NS_PER_SEC
// An untimed sample keeps its time to this grain, to be trimmed and evicted by.
#define UNTIMED_GRAIN_NS NS_PER_SEC

// Interning that remembers a failure, so that one check covers a whole sample.
struct writer {
    struct chunk *chunk;
    uint64_t serial;
    bool failed;
};

static uint32_t checked(struct writer *writer, int row) {
    writer->failed |= row < 0;
    return (uint32_t)MAX(row, 0);
}

static uint32_t put_string(struct writer *writer, const char *text) {
    return text ? checked(writer, chunk_intern_string(writer->chunk, text)) : 0;
}

static uint32_t put_row(struct writer *writer, enum chunk_table table, const void *row) {
    return checked(writer, chunk_intern(writer->chunk, table, row));
}

static uint32_t put_module(struct writer *writer, enum module_kind kind, const char *path,
                           const char *build_id) {
    struct chunk_module module = {kind, put_string(writer, path), put_string(writer, build_id)};
    return put_row(writer, CHUNK_MODULES, &module);
}

static uint32_t put_frame(struct writer *writer, uint32_t module, uint64_t offset,
                          const char *name) {
    return put_row(writer, CHUNK_FRAMES,
                   &(struct chunk_frame){offset, module, put_string(writer, name)});
}

static uint32_t push(struct writer *writer, uint32_t stack, uint32_t frame) {
    return put_row(writer, CHUNK_STACKS, &(struct chunk_stack){stack, frame});
}

// What to remember beside a row number. After a failure, the number is of no use.
static uint64_t valid_serial(const struct writer *writer) {
    return writer->failed ? 0 : writer->serial;
}

static struct writer writer_for(const struct queued_sample *sample) {
    return (struct writer){sample->source->stream->open, sample->source->stream->serial, false};
}

static const char *name_without_thread(const struct queued_sample *sample) {
    if (sample->pid != 0)
        return sample->tid == UINT32_MAX ? "[exited]" : "[unknown]";
    if (sample->register_count > 0 || sample->user_depth > 0)
        return "[outside]"; // Our pid namespace.
    return sample->source->event.kind == STREAM_CPU ? "[softirq]" : "swapper";
}

int batch_store_thread(const struct queued_sample *sample, struct thread *thread) {
    struct writer writer = writer_for(sample);
    const struct process *process = thread ? thread->process : NULL;
    if (process && thread->chunk_serial == writer.serial &&
        thread->process_version == process->version)
        return (int)thread->chunk_row;
    struct chunk_thread row = {
        .pid = sample->pid == UINT32_MAX ? 0 : sample->pid,
        .tid = sample->tid == UINT32_MAX ? 0 : sample->tid,
        .uid = CHUNK_UNKNOWN_UID,
        .comm = put_string(&writer,
                           thread && *thread->comm ? thread->comm : name_without_thread(sample)),
    };
    row.process = process && *process->comm ? put_string(&writer, process->comm) : row.comm;
    row.executable = process ? put_string(&writer, process->executable) : 0;
    if (process && process->identity) {
        row.uid = process->identity->uid;
        row.cgroup = put_string(&writer, process->identity->cgroup);
        row.unit = put_string(&writer, process->identity->unit);
        row.container = put_string(&writer, process->identity->container);
    }
    uint32_t number = put_row(&writer, CHUNK_THREADS, &row);
    if (process) {
        thread->chunk_serial = valid_serial(&writer);
        thread->process_version = process->version;
        thread->chunk_row = number;
    }
    return writer.failed ? -ENOMEM : (int)number;
}

int batch_store_user_frame(const struct queued_sample *sample, struct user_frame frame) {
    struct writer writer = writer_for(sample);
    struct file *file = frame.file;
    if (file && file->chunk_serial != writer.serial) {
        file->chunk_row = put_module(&writer, MODULE_FILE, file->path, file->build_id.hex);
        file->chunk_serial = valid_serial(&writer);
    }
    uint32_t module = file ? file->chunk_row : 0;
    if (frame.kind == MODULE_JIT)
        module = put_module(&writer, MODULE_JIT, "[jit]", NULL);
    uint32_t row = put_frame(&writer, module, frame.offset, frame.name);
    return writer.failed ? -ENOMEM : (int)row;
}

static uint32_t put_kernel_frame(struct writer *writer, struct batch *batch, uint64_t address) {
    struct kernel *kernel = batch->replay->kernel;
    struct kernel_frame *cached =
        &batch->kernel_frames[(address ^ address >> 12) % KERNEL_FRAME_SLOTS];
    if (cached->address == address && cached->chunk_serial == writer->serial)
        return cached->chunk_row;
    // Nothing announces that a module came or went.
    bool is_core = kernel_is_core_text(kernel, address);
    if (!is_core && now_ns() - batch->modules_checked_ns > MODULE_CHECK_NS) {
        batch->modules_checked_ns = now_ns();
        (void)kernel_check_modules(kernel);
    }
    struct kernel_site site = kernel_find(kernel, address);
    uint32_t row = put_frame(writer, put_module(writer, MODULE_KERNEL, site.module, site.build_id),
                             site.offset, site.name);
    if (is_core)
        *cached = (struct kernel_frame){address, valid_serial(writer), row};
    return row;
}

static uint32_t put_stack(struct writer *writer, struct batch *batch,
                          const struct batch_entry *entry) {
    const uint64_t *chain = batch_words(batch, entry->sample->offset);
    const uint32_t *frames = batch->frames.rows;
    uint32_t stack = 0;
    if (entry->truncation != TRUNCATION_NONE)
        stack = push(writer, stack,
                     put_frame(writer, put_module(writer, MODULE_TRUNCATED, NULL, NULL),
                               entry->truncation, "[truncated]"));
    for (uint32_t i = entry->frame_count; i-- > 0;)
        stack = push(writer, stack, frames[entry->first_frame + i]);
    for (uint32_t i = entry->sample->kernel_depth; i-- > entry->hidden_kernel_frames;)
        stack = push(writer, stack, put_kernel_frame(writer, batch, chain[i] - (i > 0)));
    return stack;
}

static uint32_t put_fields(struct writer *writer, const struct batch *batch,
                           const struct queued_sample *sample) {
    CLEANUP(json_object_putp)
    json_object *fields = tracepoint_decode(
        sample->source->tracepoint, batch->arena->data + queued_raw(sample), sample->raw_bytes);
    const char *text = json_serialize(fields);
    writer->failed |= !text;
    return text && strlen(text) <= CHUNK_MAX_STRING_BYTES ? put_string(writer, text) : 0;
}

void batch_store(struct batch *batch, const struct batch_entry *entry) {
    const struct queued_sample *sample = entry->sample;
    struct source *source = sample->source;
    struct writer writer = writer_for(sample);
    struct chunk_sample row = {
        .time_ns =
            sample->time_ns - (source->event.untimed ? sample->time_ns % UNTIMED_GRAIN_NS : 0),
        .value = entry->value,
        .cpu = sample->cpu,
        .thread = entry->thread_row,
        .stack = put_stack(&writer, batch, entry),
        .fields = source->tracepoint ? put_fields(&writer, batch, sample) : 0,
        .peer = entry->peer_row,
        .flags = entry->flags,
    };
    if (writer.failed || table_append(&writer.chunk->tables[CHUNK_SAMPLES], &row) < 0)
        source->unstored++;
}
