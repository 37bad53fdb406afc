#include "daemon/recorder/pipeline/chunk_writer.h"

#define MODULE_CHECK_NS NS_PER_SEC
// Reading kallsyms takes a tenth of a second, and any user can cause the gap that calls for it.
#define DOUBT_RELOAD_NS (60 * NS_PER_SEC)
// An untimed sample keeps its time to this grain, to be trimmed and evicted by.
#define UNTIMED_GRAIN_NS NS_PER_SEC
// About four times what a sample takes on average.
#define FREE_SAMPLE_BYTES 32
#define MAX_GRACE_BYTES (32 * KIB)

struct refund {
    struct tenant *tenant;
    int64_t bytes;
};

void chunk_writer_attach(struct chunk_writer *writer) {
    if (writer->stream)
        return;
    const struct event *event = &writer->feed->event;
    struct chunk_stream description = {
        .period = event->period, .kind = event->kind, .untimed = event->untimed};
    memcpy(description.name, event->name, sizeof description.name);
    writer->stream = history_open_stream(writer->history, &description);
}

void chunk_writer_open(struct chunk_writer *writer, struct writer_context *context,
                       const struct feed *feed, struct history *history) {
    *writer = (struct chunk_writer){.context = context,
                                    .feed = feed,
                                    .history = history,
                                    .frame_rows = TABLE_OF(uint32_t),
                                    .module_rows = TABLE_OF(uint32_t),
                                    .refunds = TABLE_KEYED(struct refund, bytes)};
    chunk_writer_attach(writer);
}

void chunk_writer_release(struct chunk_writer *writer) {
    for (uint32_t i = 0; i < writer->refunds.count; i++) {
        const struct refund *refund = table_row(&writer->refunds, i);
        tenant_charge(refund->tenant, BUDGET_HISTORY, -refund->bytes);
    }
    table_release(&writer->refunds);
    table_release(&writer->frame_rows);
    table_release(&writer->module_rows);
}

void chunk_writer_close(struct chunk_writer *writer) {
    if (writer->stream)
        history_close_stream(writer->history, TAKE(writer->stream));
    chunk_writer_release(writer);
}

// The writing of one sample. It remembers a failure, so that one check covers it all.
struct writing {
    struct chunk_writer *writer;
    struct chunk *chunk;
    uint64_t serial;
    bool is_over_budget;
    bool has_failed;
};

static uint32_t checked(struct writing *writing, int row) {
    writing->has_failed |= row < 0;
    return (uint32_t)MAX(row, 0);
}

static uint32_t put_string(struct writing *writing, const char *text) {
    return checked(writing, chunk_intern_string(writing->chunk, text));
}

static uint32_t put_row(struct writing *writing, enum chunk_table table, const void *row) {
    return checked(writing, chunk_intern(writing->chunk, table, row));
}

static uint32_t put_module(struct writing *writing, enum module_kind kind, const char *path,
                           const char *build_id) {
    struct chunk_module module = {.kind = kind};
    module.path = put_string(writing, path);
    module.build_id = put_string(writing, build_id);
    return put_row(writing, CHUNK_MODULES, &module);
}

static uint32_t put_frame(struct writing *writing, uint32_t module, uint64_t offset,
                          const char *name) {
    struct chunk_frame frame = {
        .offset = offset, .module = module, .name = put_string(writing, name)};
    return put_row(writing, CHUNK_FRAMES, &frame);
}

static uint32_t push(struct writing *writing, uint32_t stack, uint32_t frame) {
    return put_row(writing, CHUNK_STACKS, &(struct chunk_stack){.parent = stack, .frame = frame});
}

// For text that can be long and ever new. Without room, only a little of it is taken.
static uint32_t put_path(struct writing *writing, const char *text, bool *is_whole) {
    struct chunk_writer *writer = writing->writer;
    if (!writing->is_over_budget || !*text || strings_find(&writing->chunk->strings, text) >= 0)
        return put_string(writing, text);
    writer->grace_bytes += strlen(text);
    if (writer->grace_bytes <= MAX_GRACE_BYTES)
        return put_string(writing, text);
    *is_whole = false;
    return 0;
}

static uint32_t put_label(struct writing *writing, struct label *label) {
    if (!label)
        return 0;
    if (label->chunk_serial == writing->serial)
        return label->chunk_row;
    bool is_whole = true;
    struct chunk_thread row = {.pid = label->pid, .tid = label->tid, .uid = label->uid};
    row.comm = put_string(writing, label->comm);
    row.process = put_string(writing, label->process);
    row.executable = put_path(writing, label->executable, &is_whole);
    row.cgroup = put_path(writing, label->cgroup, &is_whole);
    row.unit = put_string(writing, label->unit);
    row.container = put_path(writing, label->container, &is_whole);
    label->chunk_row = put_row(writing, CHUNK_THREADS, &row);
    label->chunk_serial = is_whole && !writing->has_failed ? writing->serial : 0;
    return label->chunk_row;
}

// NULL if memory runs out.
static uint32_t *cached_row(struct writing *writing, struct table *rows, uint32_t number) {
    if (number >= rows->count && table_extend(rows, number + 1 - rows->count) < 0) {
        writing->has_failed = true;
        return NULL;
    }
    return (uint32_t *)rows->rows + number;
}

static uint32_t copy_module(struct writing *writing, const struct chunk *from, uint32_t number) {
    uint32_t *row = number == 0 ? NULL : cached_row(writing, &writing->writer->module_rows, number);
    if (row && *row == 0) {
        const struct chunk_module *module = &chunk_modules(from)[number];
        uint32_t copy = put_module(writing, module->kind, chunk_string(from, module->path),
                                   chunk_string(from, module->build_id));
        *row = writing->has_failed ? 0 : copy;
    }
    return row ? *row : 0;
}

static uint32_t copy_frame(struct writing *writing, const struct chunk *from, uint32_t number) {
    uint32_t *row = cached_row(writing, &writing->writer->frame_rows, number);
    if (row && *row == 0) {
        const struct chunk_frame *frame = &chunk_frames(from)[number];
        uint32_t module = copy_module(writing, from, frame->module);
        uint32_t copy = put_frame(writing, module, frame->offset, chunk_string(from, frame->name));
        *row = writing->has_failed ? 0 : copy;
    }
    return row ? *row : 0;
}

static uint32_t put_user_stack(struct writing *writing, const struct user_stack *user) {
    struct chunk_writer *writer = writing->writer;
    if (user->count > 0 && (user->edition != writer->edition || user->edition == 0)) {
        writer->edition = user->edition;
        table_clear(&writer->frame_rows);
        table_clear(&writer->module_rows);
    }
    uint32_t stack = 0;
    if (user->truncation != TRUNCATION_NONE) {
        uint32_t module = put_module(writing, MODULE_TRUNCATED, "", "");
        stack = push(writing, stack, put_frame(writing, module, user->truncation, "[truncated]"));
    }
    for (uint32_t i = user->count; i-- > 0;)
        stack = push(writing, stack, copy_frame(writing, user->frames, user->rows[i]));
    return stack;
}

// Nothing announces that a module came or went.
static void refresh_kernel(struct writer_context *context) {
    uint64_t time_ns = now_ns();
    if (time_ns - context->modules_checked_ns < MODULE_CHECK_NS)
        return;
    context->modules_checked_ns = time_ns;
    (void)kernel_check_modules(context->kernel);
    bool has_rested = context->reloaded_ns == 0 || time_ns - context->reloaded_ns > DOUBT_RELOAD_NS;
    if (kernel_is_doubted(context->kernel) && has_rested) {
        context->reloaded_ns = time_ns;
        (void)kernel_load(context->kernel);
    }
}

static uint32_t put_kernel_frame(struct writing *writing, uint64_t address) {
    struct writer_context *context = writing->writer->context;
    size_t slot = (address ^ address >> 12) % KERNEL_FRAME_SLOTS;
    if (context->kernel_frames[slot].address == address &&
        context->kernel_frames[slot].chunk_serial == writing->serial)
        return context->kernel_frames[slot].chunk_row;
    bool is_core = kernel_is_core_text(context->kernel, address);
    if (!is_core)
        refresh_kernel(context);
    struct kernel_site site = kernel_find(context->kernel, address);
    uint32_t module = put_module(writing, MODULE_KERNEL, site.module, site.build_id);
    uint32_t row = put_frame(writing, module, site.offset, site.name);
    if (is_core && !writing->has_failed) {
        context->kernel_frames[slot].address = address;
        context->kernel_frames[slot].chunk_serial = writing->serial;
        context->kernel_frames[slot].chunk_row = row;
    }
    return row;
}

static uint32_t put_stack(struct writing *writing, const struct resolved_sample *resolved) {
    const uint64_t *chain = queued_kernel_chain(writing->writer->context->arena, resolved->sample);
    uint32_t stack = put_user_stack(writing, &resolved->stack);
    for (uint32_t i = resolved->sample->kernel_depth;
         i-- > resolved->details.hidden_kernel_frames;) {
        // All but the first are return addresses.
        uint64_t address = i > 0 ? chain[i] - 1 : chain[i];
        stack = push(writing, stack, put_kernel_frame(writing, address));
    }
    return stack;
}

static uint32_t put_fields(struct writing *writing, const struct queued_sample *sample) {
    const struct chunk_writer *writer = writing->writer;
    if (!writer->feed->tracepoint)
        return 0;
    const uint8_t *raw = writer->context->arena->data + queued_raw(sample);
    CLEANUP(json_object_putp)
    json_object *fields = tracepoint_decode(writer->feed->tracepoint, raw, sample->raw_bytes);
    const char *text = json_serialize(fields);
    writing->has_failed |= !text;
    return text && strlen(text) <= CHUNK_MAX_STRING_BYTES ? put_string(writing, text) : 0;
}

// What its tables take compressed, if they compress badly.
static int64_t detail_bytes(const struct chunk *chunk) {
    return 2 * (int64_t)chunk_count(chunk, CHUNK_STACKS) +
           4 * (int64_t)chunk_count(chunk, CHUNK_FRAMES) +
           8 * (int64_t)chunk_count(chunk, CHUNK_THREADS) + (int64_t)chunk->strings.text.size / 2;
}

static void charge(struct chunk_writer *writer, struct tenant *tenant, int64_t bytes) {
    if (!writer->history->parent) {
        tenant_charge(tenant, BUDGET_HISTORY, bytes - FREE_SAMPLE_BYTES);
        return;
    }
    int row = table_intern(&writer->refunds, &(struct refund){.tenant = tenant});
    if (row < 0)
        return;
    ((struct refund *)table_row(&writer->refunds, (uint32_t)row))->bytes += bytes;
    tenant_charge(tenant, BUDGET_HISTORY, bytes);
}

bool chunk_writer_has_room(const struct tenant *tenant) {
    return tenant_room(tenant, BUDGET_HISTORY) > 0;
}

static struct writing begin_writing(struct chunk_writer *writer) {
    if (writer->chunk_serial != writer->stream->serial) {
        writer->chunk_serial = writer->stream->serial;
        writer->edition = 0;
        writer->grace_bytes = 0;
    }
    return (struct writing){
        .writer = writer, .chunk = writer->stream->open, .serial = writer->stream->serial};
}

void chunk_writer_store(struct chunk_writer *writer, struct resolved_sample resolved) {
    const struct queued_sample *sample = resolved.sample;
    struct writing writing = begin_writing(writer);
    writing.is_over_budget = resolved.tenant && !chunk_writer_has_room(resolved.tenant);
    if (writing.is_over_budget && resolved.stack.count > 0) {
        resolved.stack = (struct user_stack){.truncation = TRUNCATION_OVER_BUDGET};
        tenant_count_refusals(resolved.tenant, BUDGET_HISTORY, sample->pid, 1);
    }
    struct chunk_sample row = {.time_ns = sample->time_ns,
                               .value = resolved.details.value,
                               .cpu = sample->cpu,
                               .flags = resolved.details.flags};
    if (writer->feed->event.untimed)
        row.time_ns -= row.time_ns % UNTIMED_GRAIN_NS;
    // An event's fields are what was asked for, so they are not the tenant's to answer for.
    row.fields = put_fields(&writing, sample);
    int64_t bytes_before = detail_bytes(writing.chunk);
    row.thread = put_label(&writing, resolved.label);
    row.peer = put_label(&writing, resolved.peer);
    row.stack = put_stack(&writing, &resolved);
    if (resolved.tenant)
        charge(writer, resolved.tenant, detail_bytes(writing.chunk) - bytes_before);
    if (writing.has_failed || table_append(&writing.chunk->tables[CHUNK_SAMPLES], &row) < 0)
        writer->unstored++;
    history_seal_if_full(writer->history, writer->stream, 0);
}
