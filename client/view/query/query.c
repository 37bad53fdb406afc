#include "client/view/query/query.h"

#include "client/view/query/repeats.h"

struct late_name {
    uint64_t id;
    uint32_t text;
};

struct known_stream {
    uint64_t host;
    uint64_t id;
    struct chunk_stream stream;
};

void query_open(struct query *query, char *const *paths, size_t count, struct frame_namer namer) {
    *query = (struct query){.namer = namer,
                            .repeats = TABLE_OF(struct repeat),
                            .streams = TABLE_KEYED(struct known_stream, stream),
                            .late_names.ids = TABLE_KEYED(struct late_name, text)};
    if (!archive_open(&query->archive, paths, count))
        exit(EXIT_FAILURE);
}

void query_release(struct query *query) {
    archive_release(&query->archive);
    table_release(&query->repeats);
    table_release(&query->streams);
    table_release(&query->late_names.ids);
    strings_release(&query->late_names.texts);
}

// Envelopes don't name their events, so this decodes a chunk of each stream until one fits.
static bool find_stream(struct query *query, const struct filter *filter,
                        struct chunk_stream *found, struct strings *others) {
    CLEANUP(chunk_freep) struct chunk *chunk = must_have(chunk_new());
    const struct piece *last = NULL;
    EACH_ROW (struct piece, piece, &query->archive.pieces) {
        uint32_t kind = piece->block.stream_kind;
        if (kind > STREAM_SWITCHES || !(filter->kinds & KIND(kind)) ||
            (last && last->block.stream_id == piece->block.stream_id) ||
            !archive_read(&query->archive, piece, chunk))
            continue;
        last = piece;
        if (filter_has_stream(filter, &chunk->stream)) {
            *found = chunk->stream;
            return true;
        }
        must(strings_intern(others, chunk->stream.name));
    }
    return false;
}

// An event that was being recorded and never fired has no chunk, and is no mistake to ask for.
static bool find_silent_event(const struct query *query, const struct filter *filter,
                              struct chunk_stream *found, struct strings *others) {
    EACH_ROW (struct source, source, &query->archive.sources) {
        EACH_ROW (struct header_extent, extent, &source->extents.of_header) {
            const char *name = strings_get(&source->extents.names, extent->name);
            if (filter_has_name(filter, FILTER_EVENT, name)) {
                *found = query_listed_stream(source, extent);
                return true;
            }
            must(strings_intern(others, name));
        }
    }
    return false;
}

static void choose_named_events(struct query *query, struct filter *filter,
                                struct chunk_stream *chosen) {
    CLEANUP(strings_release) struct strings others = {0};
    filter->kinds = KINDS_ALL;
    if (find_stream(query, filter, chosen, &others) ||
        find_silent_event(query, filter, chosen, &others))
        return;
    CLEANUP(buffer_release) struct buffer list = {0};
    for (uint32_t i = 0; i < others.count; i++)
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", strings_get(&others, i));
    die(EXIT_FAILURE, "no event '%s' was recorded. There is: %s",
        filter->names[FILTER_EVENT].values[0], others.count > 0 ? buffer_text(&list) : "none");
}

void query_choose_events(struct query *query, struct filter *filter, bool one_event,
                         struct chunk_stream *chosen) {
    CLEANUP(strings_release) struct strings others = {0};
    uint32_t kinds = query->archive.kinds;
    *chosen = (struct chunk_stream){.kind = STREAM_CPU, .name = "cpu-clock"};
    if (filter->names[FILTER_EVENT].count > 0) {
        choose_named_events(query, filter, chosen);
        // Weights of different kinds of stream have different units.
        if (one_event)
            filter->kinds = KIND(chosen->kind);
    } else if (!one_event) {
        filter->kinds = KINDS_SAMPLED;
    } else if (kinds & KIND(STREAM_CPU) || !(kinds & KIND(STREAM_EVENT))) {
        filter->kinds = KIND(STREAM_CPU);
        filter->one_clock = true;
    } else {
        filter->kinds = KIND(STREAM_EVENT);
        if (find_stream(query, filter, chosen, &others))
            filter_set_name(filter, FILTER_EVENT, chosen->name);
    }
}

struct span query_window(const struct query *query, const struct filter *filter) {
    struct span span = {query->archive.span.start_ns, query->archive.span.end_ns + 1};
    return span_intersect(span, filter->span);
}

static void remember_stream(struct query *query, uint32_t host, const struct chunk_stream *stream) {
    struct known_stream known = {.host = host, .id = stream->id, .stream = *stream};
    must(table_intern(&query->streams, &known));
}

bool query_stream_of(struct query *query, const struct source *source,
                     const struct chunk_extent *extent, struct chunk_stream *stream) {
    struct known_stream key = {.host = source->host, .id = extent->smallest.stream_id};
    int row = table_find(&query->streams, &key);
    if (row >= 0) {
        *stream = ((struct known_stream *)table_row(&query->streams, (uint32_t)row))->stream;
        return true;
    }
    CLEANUP(chunk_freep) struct chunk *chunk = must_have(chunk_new());
    struct piece piece = {.block = extent->smallest,
                          .offset = extent->smallest_offset,
                          .source = (uint32_t)(source - archive_source(&query->archive, 0))};
    // Damage is for the scan that needs the chunk's samples to report.
    int r = archive_decode(&query->archive, &piece, chunk);
    if (r == -ENOMEM)
        die_for_memory();
    if (r < 0)
        return false;
    remember_stream(query, source->host, &chunk->stream);
    *stream = chunk->stream;
    return true;
}

struct chunk_stream query_listed_stream(const struct source *source,
                                        const struct header_extent *extent) {
    struct chunk_stream stream = {.kind = extent->kind, .untimed = extent->untimed};
    snprintf(stream.name, sizeof stream.name, "%s",
             strings_get(&source->extents.names, extent->name));
    return stream;
}

bool query_wants(const struct query *query, const struct filter *filter,
                 const struct piece *piece) {
    const struct block *block = &piece->block;
    // A wait is filed under its end, and may have begun at any time before.
    int64_t start_ns = block->stream_kind == STREAM_WAITS ? 0 : block->start_ns;
    return block->stream_kind <= STREAM_SWITCHES && filter->kinds & KIND(block->stream_kind) &&
           span_touches(filter->span, start_ns, block->end_ns) &&
           filter_has_name(filter, FILTER_HOST, archive_host_name(&query->archive, piece->host));
}

static void load_late_names(struct query *query, const struct source *source) {
    if (query->late_names.source == source)
        return;
    query->late_names.source = source;
    table_clear(&query->late_names.ids);
    strings_clear(&query->late_names.texts);
    CLEANUP(chunk_freep) struct chunk *chunk = must_have(chunk_new());
    for (uint32_t i = 0; i < source->note_count; i++) {
        struct piece *piece = table_row(&query->archive.notes, source->first_notes + i);
        if (!archive_read(&query->archive, piece, chunk))
            continue;
        EACH_ROW (struct chunk_note, note, &chunk->tables[CHUNK_NOTES]) {
            if (note->kind != NOTE_LATE_NAME)
                continue;
            struct late_name *name =
                table_upsert(&query->late_names.ids, &(struct late_name){(uint64_t)note->value});
            name->text =
                must(strings_intern(&query->late_names.texts, chunk_string(chunk, note->text)));
        }
    }
}

static void apply_late_names(struct query *query, struct slice *slice) {
    struct chunk *chunk = slice->chunk;
    EACH_ROW (struct chunk_frame, frame, &chunk->tables[CHUNK_FRAMES]) {
        if (frame->name || !frame->offset || chunk_modules(chunk)[frame->module].kind != MODULE_JIT)
            continue;
        load_late_names(query, slice->source);
        int row = table_find(&query->late_names.ids, &frame->offset);
        if (row >= 0) {
            const struct late_name *name = table_row(&query->late_names.ids, (uint32_t)row);
            frame->name =
                must(chunk_intern_string(chunk, strings_get(&query->late_names.texts, name->text)));
        }
        frame->offset = 0;
    }
}

// Leaves the samples that no other piece supplies, in Unix time.
static void keep_own_samples(struct query *query, const struct piece *piece, struct chunk *chunk) {
    struct chunk_sample *samples = chunk_samples(chunk);
    uint32_t kept = 0;
    bool is_waits = chunk->stream.kind == STREAM_WAITS;
    for (uint32_t i = piece->skip; i < chunk_count(chunk, CHUNK_SAMPLES); i++) {
        if (is_waits && repeats_has(query, piece, i))
            continue;
        if (kept != i)
            samples[kept] = samples[i];
        samples[kept++].time_ns = (uint64_t)chunk_unix_time(chunk, samples[i].time_ns);
    }
    chunk->tables[CHUNK_SAMPLES].count = kept;
}

bool query_prepare(struct query *query, const struct filter *filter, const struct piece *piece,
                   struct slice *slice) {
    struct chunk *chunk = slice->chunk;
    const struct source *source = archive_source(&query->archive, piece->source);
    remember_stream(query, piece->host, &chunk->stream);
    if (!filter_has_stream_of(filter, source, &chunk->stream))
        return false;
    slice->source = source;
    slice->host = archive_host_name(&query->archive, piece->host);
    slice->window = query_window(query, filter);
    table_clear(&slice->locations);
    keep_own_samples(query, piece, chunk);
    filter_samples(filter, slice);
    if (chunk_count(chunk, CHUNK_SAMPLES) == 0)
        return false;
    apply_late_names(query, slice);
    bool thinned = chunk_count(chunk, CHUNK_SAMPLES) < piece->block.samples;
    query->namer.apply(query->namer.context, slice, thinned);
    filter_stacks(filter, slice);
    slice_reset_memos(slice);
    return chunk_count(chunk, CHUNK_SAMPLES) > 0;
}
