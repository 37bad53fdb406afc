// The Gecko profile format, which the Firefox Profiler opens and upgrades. Each thread has tables
// of its own. Waits are markers with stacks.
#include "client/view/analysis/waits.h"
#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"
#include "client/view/export/export.h"
#include "client/view/query/notes.h"

#define MARKER_SCHEMA                                                                              \
    "\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,\"phase\":3,\"category\":4,\"data\":5}"
#define SAMPLE_SCHEMA "\"schema\":{\"stack\":0,\"time\":1,\"eventDelay\":2}"

static const char meta[] =
    "\"version\":27,\"shutdownTime\":null,\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,"
    "\"asyncstack\":0,\"processType\":0,\"product\":\"profd\",\"presymbolicated\":true,"
    "\"categories\":[{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]}],"
    "\"markerSchema\":[{\"name\":\"Text\",\"chartLabel\":\"{marker.data.name}\","
    "\"tableLabel\":\"{marker.data.name}\","
    "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"],"
    "\"data\":[{\"key\":\"name\",\"label\":\"Details\",\"format\":\"string\",\"searchable\":true}]}"
    "]";

enum {
    CATEGORY_OTHER,
    CATEGORY_USER,
    CATEGORY_KERNEL
};
enum {
    STRING_WAIT,
    STRING_NOTE,
    FIRST_FRAME_STRING
};

struct entry {
    uint32_t thread;
    uint32_t stack;
    int64_t time_ns;
    const struct wait *wait; // NULL for a sample.
};

struct gecko {
    const struct catalog *catalog;
    const struct notes *notes; // Until the first thread has taken them.
    const struct table *gaps;  // Of struct event_gaps. They go with the notes.
    int64_t start_ns;
    struct table stacks; // The current thread's, as the catalog's numbers.
    struct table frames;
    struct buffer out;
};

static void put_time(struct gecko *gecko, int64_t time_ns) {
    int64_t since_ns = MAX(time_ns - gecko->start_ns, 0);
    buffer_printf(&gecko->out, "%" PRId64 ".%06d", since_ns / 1000000, (int)(since_ns % 1000000));
}

// A stack's prefix must come before it in the thread's table.
static uint32_t add_stack(struct gecko *gecko, uint32_t stack) {
    int row = table_find(&gecko->stacks, &stack);
    uint32_t parent = catalog_stacks(gecko->catalog)[stack].parent;
    if (row < 0 && parent != 0)
        add_stack(gecko, parent);
    return row >= 0 ? (uint32_t)row : must(table_intern(&gecko->stacks, &stack));
}

static void put_stack(struct gecko *gecko, uint32_t stack) {
    if (stack == 0)
        buffer_put_text(&gecko->out, "null");
    else
        buffer_put_number(&gecko->out, add_stack(gecko, stack));
}

static void put_sample(struct gecko *gecko, const struct entry *entry) {
    buffer_put_text(&gecko->out, "[");
    put_stack(gecko, entry->stack);
    buffer_put_text(&gecko->out, ",");
    put_time(gecko, entry->time_ns);
    buffer_put_text(&gecko->out, ",0]");
}

// A comma, unless a list has just begun.
static void separate(struct buffer *out) {
    buffer_put(out, ",", out->size > 0 && out->data[out->size - 1] != '[');
}

// Leaves the marker's data open.
static void start_marker(struct gecko *gecko, int name, struct span span, const char *text) {
    separate(&gecko->out);
    buffer_printf(&gecko->out, "[%d,", name);
    put_time(gecko, span.start_ns);
    buffer_put_text(&gecko->out, ",");
    put_time(gecko, span.end_ns);
    buffer_printf(&gecko->out, ",%d,%d,{\"type\":\"Text\",\"name\":", span_ns(span) > 0,
                  CATEGORY_OTHER);
    buffer_put_json(&gecko->out, text);
}

static void put_notes_and_gaps(struct gecko *gecko, const struct notes *notes) {
    CLEANUP(buffer_release) struct buffer text = {0};
    EACH_ROW (struct note, note, &notes->rows) {
        start_marker(gecko, STRING_NOTE, note->span, note_describe(notes, note, &text));
        buffer_put_text(&gecko->out, "}]");
    }
    EACH_ROW (struct event_gaps, row, gecko->gaps)
        EACH_ROW (struct gap, gap, &row->gaps) {
            start_marker(gecko, STRING_NOTE, gap->span, gap_phrase(row->event.name, gap, &text));
            buffer_put_text(&gecko->out, "}]");
        }
}

static void put_markers(struct gecko *gecko, const struct entry *first, const struct entry *end) {
    CLEANUP(buffer_release) struct buffer text = {0};
    const struct chunk_thread *who = &catalog_thread(gecko->catalog, first->thread)->who;
    buffer_put_text(&gecko->out, "\"markers\":{" MARKER_SCHEMA ",\"data\":[");
    for (const struct entry *entry = first; entry < end; entry++) {
        if (!entry->wait)
            continue;
        buffer_clear(&text);
        buffer_printf(&text, "%s: %s %s", wait_rank_name(entry->wait->rank),
                      wait_state_name(entry->wait->flags), wait_cause(entry->wait));
        start_marker(gecko, STRING_WAIT, entry->wait->span, buffer_text(&text));
        buffer_printf(
            &gecko->out,
            ",\"stack\":{\"name\":\"SyncProfile\",\"registerTime\":null,\"unregisterTime\":null,"
            "\"processType\":\"default\",\"pid\":%u,\"tid\":%u,\"markers\":{" MARKER_SCHEMA
            ",\"data\":[]},\"samples\":{" SAMPLE_SCHEMA ",\"data\":[",
            who->pid, who->tid);
        put_sample(gecko, entry);
        buffer_put_text(&gecko->out, "]}}}]");
    }
    if (gecko->notes)
        put_notes_and_gaps(gecko, TAKE(gecko->notes));
    buffer_put_text(&gecko->out, "]},");
}

static void put_tables(struct gecko *gecko) {
    struct buffer *out = &gecko->out;
    buffer_put_text(out, "\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[");
    EACH_ROW (uint32_t, stack, &gecko->stacks) {
        struct chunk_stack row = catalog_stacks(gecko->catalog)[*stack];
        separate(out);
        buffer_put_text(out, "[");
        put_stack(gecko, row.parent);
        buffer_printf(out, ",%u]", must(table_intern(&gecko->frames, &row.frame)));
    }
    buffer_put_text(
        out,
        "]},\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,"
        "\"implementation\":3,\"line\":4,\"column\":5,\"category\":6,\"subcategory\":7},\"data\":"
        "[");
    uint32_t string = FIRST_FRAME_STRING;
    EACH_ROW (uint32_t, frame, &gecko->frames) {
        bool kernel = catalog_frame(gecko->catalog, *frame).kind == MODULE_KERNEL;
        separate(out);
        buffer_printf(out, "[%u,false,0,null,null,null,%d,0]", string++,
                      kernel ? CATEGORY_KERNEL : CATEGORY_USER);
    }
    buffer_put_text(out, "]},\"stringTable\":[\"Wait\",\"Note\"");
    CLEANUP(buffer_release) struct buffer text = {0};
    EACH_ROW (uint32_t, number, &gecko->frames) {
        struct frame_view frame = catalog_frame(gecko->catalog, *number);
        buffer_clear(&text);
        buffer_printf(&text, "%s (in %s)", name_or_unknown(frame.name),
                      name_or_unknown(frame.module));
        separate(out);
        buffer_put_json(out, buffer_text(&text));
    }
    buffer_put_text(out, "]");
}

static void put_thread(struct gecko *gecko, const struct archive *archive,
                       const struct entry *first, const struct entry *end) {
    const struct catalog *catalog = gecko->catalog;
    const struct catalog_thread *thread = catalog_thread(catalog, first->thread);
    uint32_t host = must(strings_find(&archive->host_names, catalog_string(catalog, thread->host)));
    struct buffer *out = &gecko->out;
    table_release(&gecko->stacks);
    table_release(&gecko->frames);
    buffer_printf(out,
                  "\n{\"pid\":%u,\"tid\":%u,\"registerTime\":0,\"unregisterTime\":null,"
                  "\"processType\":\"default\",\"name\":",
                  export_id(host, thread->who.pid), export_id(host, thread->who.tid));
    buffer_put_json(out, name_or_unknown(catalog_string(catalog, thread->who.comm)));
    buffer_put_text(out, ",\"processName\":");
    buffer_put_json(out, name_or_unknown(catalog_string(catalog, thread->who.process)));
    buffer_put_text(out, ",\"samples\":{" SAMPLE_SCHEMA ",\"data\":[");
    for (const struct entry *entry = first; entry < end; entry++)
        if (!entry->wait) {
            separate(out);
            put_sample(gecko, entry);
        }
    buffer_put_text(out, "]},");
    put_markers(gecko, first, end);
    put_tables(gecko);
    buffer_put_text(out, "}");
    print_buffer(out);
}

static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return COMPARE(a->thread, b->thread) ?: COMPARE(a->time_ns, b->time_ns);
}

void export_firefox(struct request *request) {
    CLEANUP(waits_release) struct waits waits = waits_read(&request->query, &request->filter, true);
    CLEANUP(notes_release)
    struct notes notes = notes_read(&request->query, &request->filter, NOTES_OF_EVENTS, ALL_HOSTS);
    CLEANUP(table_release) struct table entries = TABLE_OF(struct entry);
    uint64_t interval_ns = NS_PER_MS;
    EACH_ROW (struct wait, wait, &waits.list)
        must(table_append(&entries,
                          &(struct entry){wait->thread, wait->stack, wait->span.end_ns, wait}));
    EACH_SLICE (slice, &request->query, &request->filter) {
        export_need_time(slice);
        if (slice->chunk->stream.kind == STREAM_CPU)
            interval_ns = slice->chunk->stream.period ?: interval_ns;
        EACH_SAMPLE (sample, slice) {
            struct entry entry = {catalog_add_thread(&waits.catalog, slice, sample->thread),
                                  catalog_add_stack(&waits.catalog, slice, sample->stack),
                                  (int64_t)sample->time_ns};
            must(table_append(&entries, &entry));
        }
    }
    table_sort(&entries, compare_entries);
    if (entries.count == 0)
        request_warn_empty(request);

    const struct filter all_events = filter_for_all_events(&request->filter);
    CLEANUP(unrecorded_release)
    struct table gaps = unrecorded_by_event(&request->query, &all_events);
    struct gecko gecko = {.catalog = &waits.catalog,
                          .notes = &notes,
                          .gaps = &gaps,
                          .start_ns = query_window(&request->query, &request->filter).start_ns,
                          .stacks = TABLE_OF(uint32_t),
                          .frames = TABLE_OF(uint32_t)};
    printf("{\"meta\":{%s,\"interval\":%.6f,\"startTime\":%.3f},\"libs\":[],\"pausedRanges\":[],"
           "\"processes\":[],\"threads\":[",
           meta, ratio(interval_ns, NS_PER_MS), ratio(gecko.start_ns, NS_PER_MS));
    const struct entry *all = entries.rows;
    for (uint32_t first = 0, end = 0; first < entries.count; first = end) {
        while (end < entries.count && all[end].thread == all[first].thread)
            end++;
        fputs(first > 0 ? "," : "", stdout);
        put_thread(&gecko, &request->query.archive, all + first, all + end);
    }
    puts("]}");
    table_release(&gecko.stacks);
    table_release(&gecko.frames);
    buffer_release(&gecko.out);
}
