#include "client/view/query/notes.h"

struct note_reader {
    struct notes *notes;
    const struct filter *filter;
    uint32_t kinds;
    struct table twins; // Of the current file: notes whose `value` counts their appearances.
};

static void add_note(struct note_reader *reader, const struct chunk *chunk,
                     const struct chunk_note *in, uint32_t host) {
    if (in->kind > NOTE_OVER_BUDGET || !(reader->kinds & 1U << in->kind))
        return;
    int64_t start_ns = chunk_unix_time(chunk, in->time_ns);
    int64_t end_ns = time_clamp(start_ns + duration_clamp(in->duration_ns));
    if (!span_touches(reader->filter->span, start_ns, end_ns) ||
        (in->cpu_plus_one && !filter_has_number(reader->filter, FILTER_CPU, in->cpu_plus_one - 1)))
        return;
    struct strings *strings = &reader->notes->strings;
    struct note note = {.monotonic_ns = in->time_ns,
                        .host = host,
                        .kind = in->kind,
                        .cpu_plus_one = in->cpu_plus_one,
                        .key = must(strings_intern(strings, chunk_string(chunk, in->key))),
                        .text = must(strings_intern(strings, chunk_string(chunk, in->text)))};
    if (in->kind != NOTE_VITAL)
        note.twin = (uint32_t)((struct note *)table_upsert(&reader->twins, &note))->value++;
    // A loss that was still growing is longer in a later file.
    struct note *row = table_upsert(&reader->notes->rows, &note);
    if (end_ns >= row->span.end_ns) {
        row->span = (struct span){start_ns, end_ns};
        row->value = MIN(MAX(in->value, in->kind == NOTE_LOSS ? 0 : -TIME_MAX_NS), TIME_MAX_NS);
    }
}

static int compare_notes(const void *left, const void *right) {
    const struct note *a = left, *b = right;
    return COMPARE(a->span.start_ns, b->span.start_ns) ?: COMPARE(a->cpu_plus_one, b->cpu_plus_one);
}

struct notes notes_read(struct query *query, const struct filter *filter, uint32_t kinds,
                        uint32_t host) {
    struct notes notes = {.rows = TABLE_KEYED(struct note, span)};
    struct note_reader reader = {&notes, filter, kinds, TABLE_KEYED(struct note, span)};
    struct archive *archive = &query->archive;
    CLEANUP(chunk_freep) struct chunk *chunk = must_have(chunk_new());
    uint32_t source = 0;
    EACH_ROW (struct piece, piece, &archive->notes) {
        if ((host != ALL_HOSTS && piece->host != host) ||
            !filter_has_name(filter, FILTER_HOST, archive_host_name(archive, piece->host)) ||
            !archive_read(archive, piece, chunk))
            continue;
        if (piece->source != source)
            table_clear(&reader.twins);
        source = piece->source;
        EACH_ROW (struct chunk_note, note, &chunk->tables[CHUNK_NOTES])
            add_note(&reader, chunk, note, piece->host);
    }
    table_release(&reader.twins);
    table_sort(&notes.rows, compare_notes);
    return notes;
}

void notes_release(struct notes *notes) {
    table_release(&notes->rows);
    strings_release(&notes->strings);
}

bool note_is_lost_samples(const struct notes *notes, const struct note *note) {
    const char *key = notes_string(notes, note->key);
    return note->kind == NOTE_LOSS && !streq(key, LOSS_OF_SIDE_BAND) &&
           !streq(key, LOSS_OF_WAITS) && !streq(key, "switches");
}

uint64_t notes_lost(const struct notes *notes, const char *key) {
    uint64_t lost = 0;
    EACH_ROW (struct note, note, &notes->rows)
        if (key ? note->kind == NOTE_LOSS && streq(notes_string(notes, note->key), key)
                : note_is_lost_samples(notes, note))
            lost += (uint64_t)note->value;
    return lost;
}

static void describe_loss(const struct notes *notes, const struct note *note, struct buffer *out) {
    const char *key = notes_string(notes, note->key);
    if (note->value > 0)
        buffer_printf(out, "%" PRId64 " %s%srecord%s lost", note->value, key, *key ? " " : "",
                      plural((uint64_t)note->value));
    else
        buffer_printf(out, "gap%s%s", *key ? " in " : "", key);
    if (span_ns(note->span) > 0)
        buffer_printf(out, " over %s", units_duration(span_ns(note->span)).text);
    if (note->cpu_plus_one > 0)
        buffer_printf(out, " on CPU %u", note->cpu_plus_one - 1);
    buffer_printf(out, ": %s", notes_string(notes, note->text));
}

const char *note_describe(const struct notes *notes, const struct note *note, struct buffer *out) {
    buffer_clear(out);
    if (note->kind == NOTE_LOSS)
        describe_loss(notes, note, out);
    else if (note->kind == NOTE_CLOCK)
        buffer_printf(out, "the clock was set %s by %s", note->value < 0 ? "back" : "forward",
                      units_duration((uint64_t)llabs(note->value)).text);
    else
        buffer_put_text(out, notes_string(notes, note->text));
    return buffer_text(out);
}

static json_object *note_json(const struct notes *notes, const struct note *note) {
    json_object *object = json_object_new_object();
    if (note->kind != NOTE_LOSS) {
        json_set_int(&object, "time_ns", note->span.start_ns);
        if (note->kind == NOTE_MARK)
            json_set_text(&object, "text", notes_string(notes, note->text));
        else
            json_set_int(&object, "step_ns", note->value);
        return object;
    }
    json_set_text(&object, "event", notes_string(notes, note->key));
    if (note->cpu_plus_one > 0)
        json_set_int(&object, "cpu", note->cpu_plus_one - 1);
    else
        json_set_null(&object, "cpu");
    json_set_span(&object, note->span);
    json_set_int(&object, "count", note->value);
    json_set_text(&object, "cause", notes_string(notes, note->text));
    return object;
}

void notes_to_json(const struct notes *notes, const struct archive *archive, json_object **object) {
    static const char *const names[] = {
        [NOTE_LOSS] = "losses", [NOTE_MARK] = "marks", [NOTE_CLOCK] = "clock_steps"};
    for (uint32_t kind = 0; kind < ARRAY_SIZE(names); kind++) {
        if (!names[kind])
            continue;
        json_object *list = json_object_new_array();
        EACH_ROW (struct note, note, &notes->rows) {
            if (note->kind != kind)
                continue;
            json_object *item = note_json(notes, note);
            json_set_text(&item, "host", archive_host_name(archive, note->host));
            json_push(&list, item);
        }
        json_set(object, names[kind], list);
    }
}
