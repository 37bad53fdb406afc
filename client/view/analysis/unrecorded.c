#include "client/view/analysis/unrecorded.h"

// Events start some milliseconds apart, and each snapshot pauses them. Such gaps count in every
// rate, but are worth a word only in a window of which they are a good part.
#define LONG_GAP_NS (100 * NS_PER_MS)
#define LARGE_PART_OF_WINDOW 0.05
// Each event costs a pass over the notes, and a crafted header could list a hundred thousand.
#define MAX_EVENTS 256

struct coverage unrecorded_read_coverage(struct query *query, const struct filter *filter) {
    struct coverage coverage = coverage_make();
    for (uint32_t host = 0; host < query->archive.hosts.count; host++) {
        if (!filter_has_name(filter, FILTER_HOST, archive_host_name(&query->archive, host)))
            continue;
        CLEANUP(stretches_release) struct stretches stretches = stretches_read(query, filter, host);
        coverage_add(&coverage, &stretches, ALL_CPU_BITS);
    }
    coverage_finish(&coverage);
    return coverage;
}

struct table unrecorded_gaps(const struct coverage *coverage, struct span window) {
    struct table gaps = coverage_gaps(coverage, window, 1);
    double least_ns = MIN(LONG_GAP_NS, LARGE_PART_OF_WINDOW * (double)span_ns(window));
    uint32_t kept = 0;
    EACH_ROW (struct gap, gap, &gaps)
        if ((double)span_ns(gap->span) >= least_ns)
            *(struct gap *)table_row(&gaps, kept++) = *gap;
    gaps.count = kept;
    return gaps;
}

static void add_event(struct table *events, const struct chunk_stream *event) {
    EACH_ROW (struct chunk_stream, known, events)
        if (known->kind == event->kind && streq(known->name, event->name))
            return;
    if (events->count < MAX_EVENTS)
        must(table_append(events, event));
}

static void add_events_of(struct table *events, struct query *query, const struct filter *filter,
                          const struct source *source) {
    EACH_ROW (struct header_extent, extent, &source->extents.of_header) {
        struct chunk_stream event = query_listed_stream(source, extent);
        if (filter_has_stream_of(filter, source, &event))
            add_event(events, &event);
    }
    EACH_ROW (struct chunk_extent, extent, &source->extents.of_chunks) {
        struct chunk_stream event;
        if (filter->kinds & KIND(extent->smallest.stream_kind) &&
            query_stream_of(query, source, extent, &event) &&
            filter_has_stream_of(filter, source, &event))
            add_event(events, &event);
    }
}

struct table unrecorded_list_events(struct query *query, const struct filter *filter) {
    struct table events = TABLE_OF(struct chunk_stream);
    EACH_ROW (struct source, source, &query->archive.sources)
        if (filter_has_name(filter, FILTER_HOST, archive_host_name(&query->archive, source->host)))
            add_events_of(&events, query, filter, source);
    return events;
}

struct table unrecorded_by_event(struct query *query, const struct filter *filter) {
    CLEANUP(table_release) struct table events = unrecorded_list_events(query, filter);
    struct table rows = TABLE_OF(struct event_gaps);
    struct span window = query_window(query, filter);
    EACH_ROW (struct chunk_stream, event, &events) {
        const struct filter alone = filter_for_event(filter, event);
        CLEANUP(coverage_release)
        struct coverage coverage = unrecorded_read_coverage(query, &alone);
        struct event_gaps row = {.event = *event,
                                 .recorded_ns = coverage_ns(&coverage, window),
                                 .gaps = unrecorded_gaps(&coverage, window)};
        must(table_append(&rows, &row));
    }
    return rows;
}

void unrecorded_release(struct table *events) {
    EACH_ROW (struct event_gaps, row, events)
        table_release(&row->gaps);
    table_release(events);
}

struct units_text gap_describe(const struct gap *gap) {
    struct units_text out = {"not recorded"};
    if (gap->share > 0)
        snprintf(out.text, sizeof out.text, "%.0f%% recorded", MIN(MAX(100 * gap->share, 1), 99));
    return out;
}

void unrecorded_to_json(uint64_t recorded_ns, const struct table *gaps, json_object **object) {
    json_object *list = json_object_new_array();
    EACH_ROW (struct gap, gap, gaps) {
        json_object *item = json_object_new_object();
        json_set_span(&item, gap->span);
        json_set_real(&item, "recorded_share", gap->share);
        json_push(&list, item);
    }
    json_set_int(object, "recorded_ns", (int64_t)recorded_ns);
    json_set(object, "unrecorded", list);
}
