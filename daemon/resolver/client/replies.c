// Reads the resolver's results. It has parsed strangers' files, so all that it says is checked, and
// a frame's module and offset come from our own mappings.
#include "core/unwind/walk.h"
#include "daemon/recorder/pipeline/batch.h"

static struct user_frame locate(const struct batch_entry *entry, uint64_t address, uint64_t late_id,
                                const char *name) {
    const struct range *range = ranges_find(&entry->space->ranges, address);
    if (!range || range->owner == OWNER_UNKNOWN)
        return (struct user_frame){MODULE_NONE, .name = ""};
    struct file *file = file_of_owner(range->owner);
    if (!file || late_id != 0)
        return (struct user_frame){MODULE_JIT, NULL, late_id, name};
    return (struct user_frame){MODULE_FILE, file, address - range->start + range->offset, name};
}

static int parse_definition(struct batch *batch, const struct batch_entry *entry,
                            struct cursor *results) {
    uint64_t address = cursor_varint(results), late_id = cursor_varint(results);
    struct user_frame frame = locate(entry, address, late_id, cursor_string(results));
    const char *build_id = cursor_string(results);
    size_t digits = strspn(build_id, "0123456789abcdef");
    if (build_id[digits] || digits >= sizeof(struct build_id))
        return -EPROTO;
    struct file *file = frame.file;
    if (file && digits > 0 && !streq(file->build_id.hex, build_id)) {
        memcpy(file->build_id.hex, build_id, digits + 1);
        file->chunk_serial = 0;
    }
    int row = batch_store_user_frame(entry->sample, frame);
    struct definition definition = {(uint32_t)entry->sample->source->stream->serial, (uint32_t)row};
    return row < 0 || table_append(&batch->definitions, &definition) < 0 ? -ENOMEM : row;
}

static int look_up(const struct batch *batch, const struct batch_entry *entry, uint64_t number) {
    const struct definition *definitions = batch->definitions.rows;
    if (number >= batch->definitions.count ||
        definitions[number].chunk_serial != (uint32_t)entry->sample->source->stream->serial)
        return -EPROTO;
    return (int)definitions[number].chunk_row;
}

static int parse_stack(struct batch *batch, struct batch_entry *entry, struct cursor *results) {
    entry->first_frame = batch->frames.count;
    for (uint64_t code; (code = cursor_varint(results)) != FRAME_END;) {
        int row = code == FRAME_DEFINED ? parse_definition(batch, entry, results)
                                        : look_up(batch, entry, code - FRAME_FIRST_KNOWN);
        int r = row < 0 ? row : table_append(&batch->frames, &row);
        if (r < 0)
            return r;
    }
    entry->frame_count = batch->frames.count - entry->first_frame;
    uint64_t truncation = cursor_varint(results);
    if (entry->frame_count > WALK_MAX_DEPTH || truncation > TRUNCATION_NOT_ASKED)
        return -EPROTO;
    entry->truncation = truncation == TRUNCATION_STACK_COPY && entry->sample->stack_dropped
                            ? TRUNCATION_OVERLOAD
                            : (enum truncation)truncation;
    return 0;
}

static int parse_late_names(const struct batch *batch, struct cursor *results) {
    struct history_note note = {.kind = NOTE_LATE_NAME, .time_ns = now_ns()};
    while ((note.value = (int64_t)cursor_varint(results)) != 0) {
        note.text = cursor_string(results);
        if (history_add_note(batch->replay->history, note) < 0)
            return -ENOMEM;
    }
    return 0;
}

int batch_parse_results(struct batch *batch) {
    struct cursor results = cursor_over(batch->results.data, batch->results.size);
    table_clear(&batch->frames);
    for (uint32_t i = 0; i < batch->asked.count; i++) {
        struct batch_entry *entry = batch_asked_entry(batch, i);
        int r =
            entry->sample ? parse_stack(batch, entry, &results) : parse_late_names(batch, &results);
        if (r < 0)
            return r;
    }
    return results.failed || cursor_left(&results) > 0 ? -EPROTO : 0;
}

// The sampled instruction's module and offset need no resolver.
void batch_do_without_results(struct batch *batch) {
    table_clear(&batch->frames);
    for (uint32_t row = 0; row < batch->entries.count; row++) {
        struct batch_entry *entry = table_row(&batch->entries, row);
        if (!entry->space)
            continue;
        entry->truncation = TRUNCATION_OVERLOAD;
        entry->first_frame = batch->frames.count;
        if (entry->sample->user_depth > 0) {
            uint64_t address = *batch_words(batch, queued_user_chain(entry->sample));
            int frame = batch_store_user_frame(entry->sample, locate(entry, address, 0, ""));
            if (frame >= 0)
                (void)table_append(&batch->frames, &frame);
        }
        entry->frame_count = batch->frames.count - entry->first_frame;
    }
}
