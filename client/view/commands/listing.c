#include "client/view/commands/listing.h"

#include "client/view/cli/clock.h"

typedef void renderer(const struct listing *listing, const struct slice *slice, uint32_t row,
                      struct buffer *out);

static void put_remembered(const struct listing *listing, struct slice *slice, int table,
                           uint32_t row, renderer *render, struct buffer *out) {
    uint32_t *memo = &slice_memo(slice, table)[row];
    if (*memo != 0) {
        buffer_put_text(out, strings_get(&slice->texts, *memo));
        return;
    }
    size_t start = out->size;
    render(listing, slice, row, out);
    *memo = must(strings_append(&slice->texts, buffer_text(out) + start, out->size - start));
}

static void put_json_member(struct buffer *out, const char *key, const char *text) {
    buffer_printf(out, ",\"%s\":", key);
    buffer_put_json(out, text);
}

static void render_thread_json(const struct listing *listing, const struct slice *slice,
                               uint32_t row, struct buffer *out) {
    (void)listing;
    const struct chunk_thread *thread = slice_thread(slice, row);
    buffer_printf(out, ",\"pid\":%u,\"tid\":%u", thread->pid, thread->tid);
    put_json_member(out, "comm", slice_string(slice, thread->comm));
    put_json_member(out, "process", slice_string(slice, thread_process(thread)));
    buffer_printf(out,
                  thread->uid == CHUNK_UNKNOWN_UID || row == 0 ? ",\"uid\":null" : ",\"uid\":%u",
                  thread->uid);
    put_json_member(out, "executable", slice_string(slice, thread->executable));
    put_json_member(out, "cgroup", slice_string(slice, thread->cgroup));
    put_json_member(out, "unit", slice_string(slice, thread->unit));
    put_json_member(out, "container", slice_string(slice, thread->container));
    put_json_member(out, "host", slice->host);
    put_json_member(out, "event", slice->chunk->stream.name);
}

static void render_frame_json(const struct listing *listing, const struct slice *slice,
                              uint32_t row, struct buffer *out) {
    (void)listing;
    CLEANUP(buffer_release) struct buffer name = {0};
    frame_put_name(&name, slice_frame(slice, row));
    buffer_put_json(out, buffer_text(&name));
}

// The text comes from the file, so it is parsed, not pasted.
static void render_fields(const struct listing *listing, const struct slice *slice, uint32_t row,
                          struct buffer *out) {
    const char *text = slice_string(slice, row);
    CLEANUP(json_object_putp) json_object *fields = json_parse_object(text, strlen(text));
    if (!fields && errno == ENOMEM)
        die_for_memory();
    if (!fields)
        return;
    CLEANUP(buffer_release) struct buffer plain = {0};
    if (listing->options->json) {
        buffer_printf(&plain, ",\"fields\":%s", (char *)must_have((void *)json_serialize(fields)));
        text_put_utf8(out, buffer_text(&plain));
        return;
    }
    json_object_object_foreach (fields, key, value)
        buffer_printf(&plain, " %s=%s", key, json_object_get_string(value) ?: "null");
    text_put_printable(out, buffer_text(&plain));
}

static const char *switch_name(uint32_t flags) {
    return !(flags & SWITCH_OUT) ? "in" : flags & SWITCH_PREEMPTED ? "preempted" : "out";
}

static void put_instruction(const struct listing *listing, const struct slice *slice,
                            const uint32_t *frames, uint32_t depth, struct buffer *out) {
    CLEANUP(buffer_release) struct buffer text = {0};
    bool known = depth > 0 && debug_files_put_instruction(listing->debug, slice, frames[0], &text);
    if (!listing->options->json)
        buffer_printf(out, " insn: %s", known ? buffer_text(&text) : "(its binary is not here)");
    else if (known)
        put_json_member(out, "insn", buffer_text(&text));
    else
        buffer_put_text(out, ",\"insn\":null");
}

static void put_source_lines(const struct slice *slice, const uint32_t *frames, uint32_t depth,
                             struct buffer *out) {
    CLEANUP(buffer_release) struct buffer line = {0};
    buffer_put_text(out, ",\"srclines\":[");
    while (depth-- > 0) {
        struct frame_view frame = slice_frame(slice, frames[depth]);
        buffer_clear(&line);
        buffer_printf(&line, "%s:%u", frame.file, frame.line);
        if (frame.line > 0)
            buffer_put_json(out, buffer_text(&line));
        buffer_printf(out, "%s%s", frame.line > 0 ? "" : "null", depth > 0 ? "," : "");
    }
    buffer_put_text(out, "]");
}

static void put_json(const struct listing *listing, struct slice *slice,
                     const struct chunk_sample *sample, const uint32_t *frames, uint32_t depth,
                     struct buffer *out) {
    const struct chunk_stream *stream = &slice->chunk->stream;
    buffer_put_text(out, stream->untimed ? "{\"time_ns\":null" : "{\"time_ns\":");
    if (!stream->untimed)
        buffer_put_number(out, sample->time_ns);
    buffer_put_text(out, ",\"cpu\":");
    buffer_put_number(out, sample->cpu);
    put_remembered(listing, slice, CHUNK_THREADS, sample->thread, render_thread_json, out);
    if (stream->kind == STREAM_SWITCHES) {
        buffer_printf(out, ",\"switch\":\"%s\"", switch_name(sample->flags));
    } else {
        bool is_wait = stream->kind == STREAM_WAITS;
        buffer_put_text(out, is_wait ? ",\"duration_ns\":" : ",\"period\":");
        buffer_put_number(out, is_wait ? sample->value : slice_weight(slice, sample));
    }
    if (sample->fields)
        put_remembered(listing, slice, MEMO_STRINGS, sample->fields, render_fields, out);
    if (listing->options->instructions)
        put_instruction(listing, slice, frames, depth, out);
    if (listing->options->lines)
        put_source_lines(slice, frames, depth, out);
    buffer_put_text(out, ",\"stack\":[");
    while (depth-- > 0) {
        put_remembered(listing, slice, CHUNK_FRAMES, frames[depth], render_frame_json, out);
        buffer_put(out, ",", depth > 0);
    }
    buffer_put_text(out, "]}\n");
}

static void render_thread_text(const struct listing *listing, const struct slice *slice,
                               uint32_t row, struct buffer *out) {
    const struct chunk_thread *thread = slice_thread(slice, row);
    CLEANUP(buffer_release) struct buffer name = {0};
    if (listing->query->archive.hosts.count > 1)
        buffer_printf(&name, "%s:", slice->host);
    buffer_put_text(&name, name_or_unknown(slice_string(slice, thread->comm)));
    // Readers take a line that starts so for a frame or a comment.
    const char *text = buffer_text(&name);
    if (*text == ' ' || *text == '#')
        buffer_printf(out, "\\x%02x", *text++);
    text_put_printable(out, text);
    buffer_printf(out, "  %u/%u", thread->pid, thread->tid);
}

static void render_frame_text(const struct listing *listing, const struct slice *slice,
                              uint32_t row, struct buffer *out) {
    struct frame_view frame = slice_frame(slice, row);
    CLEANUP(buffer_release) struct buffer text = {0};
    buffer_printf(out, "\t%8" PRIx64 " ", frame.has_offset ? frame.offset : 0);
    frame_put_name(&text, frame);
    if (listing->options->lines && frame.line > 0)
        buffer_printf(&text, " at %s:%u", frame.file, frame.line);
    buffer_put_text(&text, frame.inlined ? " [inlined] (" : " (");
    // Readers end a module at a space.
    for (const char *at = name_or_unknown(frame.module); *at; at++)
        buffer_put(&text, *at == ' ' ? "\\x20" : at, *at == ' ' ? 4 : 1);
    text_put_printable(out, buffer_text(&text));
    buffer_put_text(out, ")\n");
}

static void put_text(const struct listing *listing, struct slice *slice,
                     const struct chunk_sample *sample, const uint32_t *frames, uint32_t depth,
                     struct buffer *out) {
    const struct chunk_stream *stream = &slice->chunk->stream;
    int decimals = options_decimals(listing->options, 6);
    put_remembered(listing, slice, CHUNK_THREADS, sample->thread, render_thread_text, out);
    if (stream->untimed) {
        buffer_printf(out, " [%03u] untimed: ", sample->cpu);
    } else {
        struct units_text time = clock_time((int64_t)sample->time_ns, decimals);
        buffer_printf(out, " [%03u] %s %" PRIu64 "%.*s: ", sample->cpu, time.text,
                      sample->time_ns / NS_PER_SEC, decimals + 1, strchr(time.text, '.'));
    }
    text_put_printable(out, stream->name);
    buffer_put_text(out, ":");
    if (stream->kind == STREAM_WAITS)
        buffer_printf(out, " %s for %s%s", wait_state_name(sample->flags),
                      units_duration(sample->value).text,
                      sample->flags & WAIT_ONGOING ? " so far" : "");
    else if (stream->kind == STREAM_SWITCHES)
        buffer_printf(out, " %s", switch_name(sample->flags));
    if (sample->fields)
        put_remembered(listing, slice, MEMO_STRINGS, sample->fields, render_fields, out);
    if (listing->options->instructions)
        put_instruction(listing, slice, frames, depth, out);
    buffer_put_text(out, "\n");
    for (uint32_t i = 0; i < depth; i++)
        put_remembered(listing, slice, CHUNK_FRAMES, frames[i], render_frame_text, out);
    buffer_put_text(out, "\n");
}

void listing_put(const struct listing *listing, struct slice *slice,
                 const struct chunk_sample *sample, struct buffer *out) {
    uint32_t frames[CHUNK_MAX_DEPTH];
    uint32_t depth = stack_frames(chunk_stacks(slice->chunk), sample->stack, frames);
    (listing->options->json ? put_json : put_text)(listing, slice, sample, frames, depth, out);
}
