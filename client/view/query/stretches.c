#include "client/view/query/stretches.h"

#include "client/view/query/notes.h"

// A loss with a count may have samples left in its span. A short one is not worth reading them for,
// and one that left hardly any is a hole too.
#define SHORTEST_THINNING_NS (100 * NS_PER_MS)
#define LEAST_SHARE 0.05

// What holds on a CPU at some time. The same struct is a change to that.
struct state {
    int32_t claims; // That it was recorded.
    int32_t holes;
    int32_t thinnings;
    double lost_per_ns; // By the thinnings.
};

struct edge {
    uint32_t cpu;
    int64_t time_ns;
    struct state change;
};

// For each stretch: samples that were lost in it, and samples that the files hold.
struct sample_counts {
    double lost;
    double kept;
};

struct builder {
    struct query *query;
    const struct filter *filter;
    uint32_t host;
    struct notes notes;   // The host's losses and clock steps, of all times.
    struct strings names; // Of the events that the filter takes.
    struct table edges;
    struct table counts;
    struct stretches result;
};

static void add_on_cpu(struct builder *builder, uint32_t cpu, struct span span,
                       struct state change) {
    if (span.end_ns <= span.start_ns)
        return;
    struct state undo = {.claims = -change.claims,
                         .holes = -change.holes,
                         .thinnings = -change.thinnings,
                         .lost_per_ns = -change.lost_per_ns};
    must(table_append(&builder->edges,
                      &(struct edge){.cpu = cpu, .time_ns = span.start_ns, .change = change}));
    must(table_append(&builder->edges,
                      &(struct edge){.cpu = cpu, .time_ns = span.end_ns, .change = undo}));
}

static void add_on_every_cpu(struct builder *builder, struct span span, struct state change) {
    EACH_ROW (uint32_t, cpu, &builder->result.cpus)
        add_on_cpu(builder, *cpu, span, change);
}

static void claim(struct builder *builder, uint32_t first_cpu, uint32_t cpu_count,
                  struct span span) {
    for (uint32_t cpu = first_cpu; cpu < first_cpu + cpu_count; cpu++) {
        if (!filter_has_number(builder->filter, FILTER_CPU, cpu))
            continue;
        must(table_intern(&builder->result.cpus, &cpu));
        add_on_cpu(builder, cpu, span, (struct state){.claims = 1});
    }
}

// Where a file does not say which CPUs a span is of, it is of all that the file tells of.
static void claim_for_file(struct builder *builder, const struct source *source, struct span span) {
    bool lists_cpus = false;
    EACH_ROW (struct header_extent, extent, &source->extents.of_header) {
        claim(builder, extent->first_cpu, extent->cpu_count, span);
        lists_cpus |= extent->cpu_count > 0;
    }
    if (lists_cpus)
        return;
    if (source->cpus > 0) {
        claim(builder, 0, source->cpus, span);
        return;
    }
    // Without a header, one CPU stands for the machine: the first that the filter takes.
    const struct number_list *wanted = &builder->filter->numbers[FILTER_CPU];
    claim(builder, wanted->count > 0 ? MIN(wanted->ranges[0].first, CHUNK_MAX_CPUS) : 0, 1, span);
}

// A header gives its times by the clock as it was last set, and a chunk by the clock of its day.
static int64_t undo_clock_steps(const struct builder *builder, const struct source *source,
                                int64_t time_ns) {
    for (uint32_t i = builder->notes.rows.count; i-- > 0;) {
        const struct note *note = table_row(&builder->notes.rows, i);
        if (note->kind == NOTE_CLOCK && note->span.start_ns > time_ns &&
            note->span.start_ns <= source->span.end_ns)
            time_ns = time_clamp(time_ns - note->value);
    }
    return time_ns;
}

static struct span listed_span(const struct builder *builder, const struct source *source,
                               const struct header_extent *extent) {
    return (struct span){.start_ns = undo_clock_steps(builder, source, extent->span.start_ns),
                         .end_ns = undo_clock_steps(builder, source, extent->span.end_ns)};
}

// When the header's entry for an event begins, or the end of time if it has none.
static int64_t listed_start_ns(const struct builder *builder, const struct source *source,
                               const char *name) {
    int64_t start_ns = ALL_TIME.end_ns;
    EACH_ROW (struct header_extent, extent, &source->extents.of_header)
        if (extent->cpu_count > 0 && streq(strings_get(&source->extents.names, extent->name), name))
            start_ns = MIN(start_ns, listed_span(builder, source, extent).start_ns);
    return start_ns;
}

// An event only ends at a reload or a restart, and each leaves a loss of every event. So the time
// from a stream's last sample to the next such loss was recorded, and idle.
static int64_t next_interruption_ns(const struct builder *builder, const struct source *source,
                                    int64_t time_ns) {
    EACH_ROW (struct note, note, &builder->notes.rows)
        if (note->kind == NOTE_LOSS && !*notes_string(&builder->notes, note->key) &&
            note->span.end_ns >= time_ns && note->span.start_ns <= source->span.end_ns)
            return MAX(note->span.start_ns, time_ns);
    return time_ns;
}

// A header lists only the events that were still being recorded, and at their last rate.
static void add_chunk_extents(struct builder *builder, const struct source *source) {
    EACH_ROW (struct chunk_extent, extent, &source->extents.of_chunks) {
        struct chunk_stream stream;
        if (!(builder->filter->kinds & KIND(extent->smallest.stream_kind)) ||
            !query_stream_of(builder->query, source, extent, &stream) ||
            !filter_has_stream_of(builder->filter, source, &stream))
            continue;
        must(strings_intern(&builder->names, stream.name));
        struct span span = extent->span;
        if (!source->is_incomplete) {
            span.end_ns = next_interruption_ns(builder, source, span.end_ns);
            span.end_ns = MIN(span.end_ns, listed_start_ns(builder, source, stream.name));
        }
        if (span.end_ns > span.start_ns)
            claim_for_file(builder, source, span);
    }
}

static void add_source(struct builder *builder, const struct source *source) {
    add_chunk_extents(builder, source);
    // The header also vouches for the chunks that are missing, and nothing says where they were.
    if (source->is_incomplete)
        return;
    if (!source->extents.header_lists_events)
        claim_for_file(
            builder, source,
            (struct span){.start_ns = source->span.start_ns, .end_ns = source->span.end_ns + 1});
    EACH_ROW (struct header_extent, extent, &source->extents.of_header) {
        struct chunk_stream stream = query_listed_stream(source, extent);
        if (!filter_has_stream_of(builder->filter, source, &stream))
            continue;
        must(strings_intern(&builder->names, stream.name));
        claim(builder, extent->first_cpu, extent->cpu_count, listed_span(builder, source, extent));
    }
}

static void add_loss(struct builder *builder, const struct note *note) {
    const char *key = notes_string(&builder->notes, note->key);
    if (*key && strings_find(&builder->names, key) < 0)
        return;
    // The recorder leaves out waits one by one all the time, and goes on recording the others.
    if (streq(key, LOSS_OF_WAITS) && note->value > 0)
        return;
    struct state change = {.holes = 1};
    if (note->value > 0 && span_ns(note->span) >= SHORTEST_THINNING_NS)
        change = (struct state){.thinnings = 1,
                                .lost_per_ns = ratio((double)note->value, span_ns(note->span))};
    if (note->cpu_plus_one > 0) {
        add_on_cpu(builder, note->cpu_plus_one - 1, note->span, change);
        return;
    }
    change.lost_per_ns = ratio(change.lost_per_ns, builder->result.cpus.count);
    add_on_every_cpu(builder, note->span, change);
}

static void add_holes(struct builder *builder) {
    const struct state hole = {.holes = 1};
    EACH_ROW (struct note, note, &builder->notes.rows) {
        if (note->kind == NOTE_LOSS) {
            add_loss(builder, note);
            continue;
        }
        // The time that a clock jumped over never was.
        struct span skipped = {.start_ns = time_clamp(note->span.start_ns - note->value),
                               .end_ns = note->span.start_ns};
        add_on_every_cpu(builder, skipped, hole);
    }
    const struct archive *archive = &builder->query->archive;
    const struct host *host = archive_host(archive, builder->host);
    for (uint32_t i = 0; i < host->piece_count; i++) {
        const struct piece *piece = archive_piece(archive, host->first_piece + i);
        if (piece->unreadable && query_wants(builder->query, builder->filter, piece))
            add_on_every_cpu(
                builder,
                (struct span){.start_ns = piece->block.start_ns, .end_ns = piece->block.end_ns},
                hole);
    }
}

static int compare_edges(const void *left, const void *right) {
    const struct edge *a = left, *b = right;
    return a->cpu != b->cpu ? COMPARE(a->cpu, b->cpu) : COMPARE(a->time_ns, b->time_ns);
}

// Goes through each CPU's edges in time order, and keeps the time that is claimed and in no hole.
static void cut_stretches(struct builder *builder) {
    table_sort(&builder->edges, compare_edges);
    struct state state = {0};
    int64_t since_ns = 0;
    EACH_ROW (struct edge, edge, &builder->edges) {
        if (state.claims > 0 && state.holes == 0 && edge->time_ns > since_ns) {
            struct stretch stretch = {.cpu = edge->cpu,
                                      .span = {.start_ns = since_ns, .end_ns = edge->time_ns},
                                      .share = 1};
            struct sample_counts counts = {.lost =
                                               state.lost_per_ns * (double)span_ns(stretch.span)};
            must(table_append(&builder->result.rows, &stretch));
            must(table_append(&builder->counts, &counts));
        }
        since_ns = edge->time_ns;
        state.claims += edge->change.claims;
        state.holes += edge->change.holes;
        state.thinnings += edge->change.thinnings;
        // Rounding must leave no trace of a loss that has ended.
        state.lost_per_ns = state.thinnings > 0 ? state.lost_per_ns + edge->change.lost_per_ns : 0;
    }
}

static bool touches_thinned_stretch(const struct builder *builder, const struct piece *piece) {
    const struct stretch *stretches = builder->result.rows.rows;
    const struct sample_counts *counts = builder->counts.rows;
    for (uint32_t i = 0; i < builder->counts.count; i++)
        if (counts[i].lost > 0 &&
            span_touches(stretches[i].span, piece->block.start_ns, piece->block.end_ns) &&
            span_ns(span_intersect(stretches[i].span, builder->filter->span)) > 0)
            return true;
    return false;
}

static void count_kept_samples(struct builder *builder) {
    struct archive *archive = &builder->query->archive;
    const struct host *host = archive_host(archive, builder->host);
    const struct stretch *first = builder->result.rows.rows;
    struct sample_counts *counts = builder->counts.rows;
    CLEANUP(chunk_freep) struct chunk *chunk = must_have(chunk_new());
    for (uint32_t i = 0; i < host->piece_count; i++) {
        struct piece *piece = archive_piece(archive, host->first_piece + i);
        if (piece->block.stream_kind > STREAM_SWITCHES ||
            !(builder->filter->kinds & KIND(piece->block.stream_kind)) ||
            !touches_thinned_stretch(builder, piece) || !archive_read(archive, piece, chunk) ||
            !filter_has_stream_of(builder->filter, archive_source(archive, piece->source),
                                  &chunk->stream))
            continue;
        for (uint32_t j = piece->skip; j < chunk_count(chunk, CHUNK_SAMPLES); j++) {
            const struct chunk_sample *sample = &chunk_samples(chunk)[j];
            const struct stretch *stretch = stretches_find(&builder->result, sample->cpu,
                                                           chunk_unix_time(chunk, sample->time_ns));
            if (stretch)
                counts[stretch - first].kept++;
        }
    }
}

static void set_shares(struct builder *builder) {
    struct stretch *stretches = builder->result.rows.rows;
    const struct sample_counts *counts = builder->counts.rows;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < builder->counts.count; i++) {
        if (counts[i].lost > 0)
            stretches[i].share = counts[i].kept / (counts[i].kept + counts[i].lost);
        if (stretches[i].share >= LEAST_SHARE)
            stretches[kept++] = stretches[i];
    }
    builder->result.rows.count = kept;
}

struct stretches stretches_read(struct query *query, const struct filter *filter, uint32_t host) {
    // A reload or a clock step outside the filter's span still bears on the time inside it.
    struct filter any_time = *filter;
    any_time.span = ALL_TIME;
    struct builder builder = {
        .query = query,
        .filter = filter,
        .host = host,
        .notes = notes_read(query, &any_time, 1U << NOTE_LOSS | 1U << NOTE_CLOCK, host),
        .edges = TABLE_OF(struct edge),
        .counts = TABLE_OF(struct sample_counts),
        .result = {.rows = TABLE_OF(struct stretch), .cpus = TABLE_OF(uint32_t)},
    };
    EACH_ROW (struct source, source, &query->archive.sources)
        if (source->host == host)
            add_source(&builder, source);
    add_holes(&builder);
    cut_stretches(&builder);
    count_kept_samples(&builder);
    set_shares(&builder);
    notes_release(&builder.notes);
    strings_release(&builder.names);
    table_release(&builder.edges);
    table_release(&builder.counts);
    return builder.result;
}

void stretches_release(struct stretches *stretches) {
    table_release(&stretches->rows);
    table_release(&stretches->cpus);
}

// The number of the first stretch that is of a later CPU, or of this one and ends after TIME_NS.
static uint32_t first_after(const struct stretches *stretches, uint32_t cpu, int64_t time_ns) {
    const struct stretch *rows = stretches->rows.rows;
    uint32_t low = 0, high = stretches->rows.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (rows[middle].cpu < cpu ||
            (rows[middle].cpu == cpu && rows[middle].span.end_ns <= time_ns))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct stretch *stretches_find(const struct stretches *stretches, uint32_t cpu, int64_t time_ns) {
    uint32_t row = first_after(stretches, cpu, time_ns);
    if (row == stretches->rows.count)
        return NULL;
    struct stretch *stretch = table_row(&stretches->rows, row);
    return stretch->cpu == cpu && stretch->span.start_ns <= time_ns ? stretch : NULL;
}

double stretches_cpu_ns(const struct stretches *stretches, uint32_t cpu, struct span span) {
    const struct stretch *rows = stretches->rows.rows;
    double sum_ns = 0;
    for (uint32_t i = first_after(stretches, cpu, span.start_ns);
         i < stretches->rows.count && rows[i].cpu == cpu; i++)
        sum_ns += rows[i].share * (double)span_ns(span_intersect(rows[i].span, span));
    return sum_ns;
}
