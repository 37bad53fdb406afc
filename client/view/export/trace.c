// Chrome's trace event format, which Perfetto opens. A sample or a wait is one complete event on
// its thread. Context switches become tracks of CPUs, vital signs counters, and marks and losses
// instants. Unrecorded time has a track for each event.
#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"
#include "client/view/export/export.h"
#include "client/view/query/merge.h"
#include "client/view/query/notes.h"
#include "client/view/query/runs.h"

struct track {
    uint32_t pid, tid;
    int64_t end_ns; // Of its last event. Events on a track must not overlap.
    bool named;
};

struct trace {
    struct request *request;
    struct span window;
    struct catalog catalog;
    struct strings names; // For each frame of the catalog, as the inside of a JSON string.
    struct table tracks;
    struct buffer out;
};

static void put_microseconds(struct buffer *out, const char *key, int64_t ns) {
    buffer_printf(out, ",\"%s\":%" PRId64 ".%03d", key, ns / 1000, (int)(ns % 1000));
}

static void start_event(struct trace *trace, char phase, uint32_t pid, uint32_t tid) {
    print_buffer(&trace->out);
    buffer_printf(&trace->out, ",\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u", phase, pid, tid);
}

static void put_name(struct trace *trace, const char *what, uint32_t pid, uint32_t tid,
                     const char *name) {
    start_event(trace, 'M', pid, tid);
    buffer_printf(&trace->out, ",\"name\":\"%s_name\",\"args\":{\"name\":", what);
    buffer_put_json(&trace->out, name_or_unknown(name));
    buffer_put_text(&trace->out, "}}");
}

static void start_span(struct trace *trace, struct track key, const char *process,
                       const char *thread, struct span span) {
    struct track *track = table_upsert(&trace->tracks, &key);
    if (!track->named) {
        put_name(trace, "process", key.pid, key.tid, process);
        put_name(trace, "thread", key.pid, key.tid, thread);
    }
    track->named = true;
    int64_t end_ns = MAX(span.end_ns, trace->window.start_ns);
    int64_t start_ns = MIN(MAX(span.start_ns, MAX(track->end_ns, trace->window.start_ns)), end_ns);
    track->end_ns = end_ns;
    start_event(trace, 'X', key.pid, key.tid);
    put_microseconds(&trace->out, "ts", start_ns - trace->window.start_ns);
    put_microseconds(&trace->out, "dur", end_ns - start_ns);
}

static const char *frame_name(struct trace *trace, const struct slice *slice, uint32_t frame) {
    uint32_t number = catalog_add_frame(&trace->catalog, slice, frame);
    while (trace->names.count <= number) {
        CLEANUP(buffer_release) struct buffer label = {0}, quoted = {0};
        buffer_put_json(&quoted, catalog_label(&trace->catalog, trace->names.count, &label));
        must(strings_append(&trace->names, buffer_text(&quoted) + 1, quoted.size - 2));
    }
    return strings_get(&trace->names, number);
}

static void put_sample(struct trace *trace, const struct slice *slice,
                       const struct chunk_sample *sample) {
    const struct chunk_thread *thread = slice_thread(slice, sample->thread);
    uint32_t kind = slice->chunk->stream.kind, host = slice->source->host;
    struct span span = {(int64_t)sample->time_ns, (int64_t)sample->time_ns};
    if (kind == STREAM_CPU || kind == STREAM_WAITS)
        span.start_ns -=
            duration_clamp(kind == STREAM_CPU ? slice_weight(slice, sample) : sample->value);
    start_span(trace, (struct track){export_id(host, thread->pid), export_id(host, thread->tid)},
               slice_string(slice, thread_process(thread)), slice_string(slice, thread->comm),
               span);
    uint32_t frames[CHUNK_MAX_DEPTH];
    uint32_t depth = stack_frames(chunk_stacks(slice->chunk), sample->stack, frames);
    struct buffer *out = &trace->out;
    if (kind == STREAM_WAITS)
        buffer_printf(out,
                      ",\"cat\":\"wait\",\"name\":\"wait: %s\",\"args\":{\"duration_ns\":%" PRIu64
                      ",\"ongoing\":%d,\"routine\":%d",
                      wait_state_name(sample->flags), sample->value,
                      !!(sample->flags & WAIT_ONGOING), !!(sample->flags & WAIT_ROUTINE));
    else
        buffer_printf(out, ",\"cat\":\"sample\",\"name\":\"%s\",\"args\":{\"cpu\":%u",
                      frame_name(trace, slice, depth > 0 ? frames[0] : 0), sample->cpu);
    buffer_put_text(out, ",\"stack\":\"");
    while (depth-- > 0) {
        buffer_put_text(out, frame_name(trace, slice, frames[depth]));
        buffer_put_text(out, depth > 0 ? " > " : "");
    }
    buffer_put_text(out, "\"}}");
}

// What belongs to a whole host is shown under its process 0.
static void put_runs(struct trace *trace) {
    struct request *request = trace->request;
    CLEANUP(table_release)
    struct table runs = runs_read(&request->query, &request->filter, &trace->catalog);
    EACH_ROW (struct run, run, &runs) {
        const struct catalog_thread *thread = catalog_thread(&trace->catalog, run->thread);
        const char *host = catalog_string(&trace->catalog, thread->host);
        uint32_t pid = export_id(must(strings_find(&request->query.archive.host_names, host)), 0);
        char name[32];
        snprintf(name, sizeof name, "CPU %u", run->cpu);
        start_span(trace, (struct track){pid, INT32_MAX - run->cpu}, host, name, run->span);
        buffer_put_text(&trace->out, ",\"cat\":\"run\",\"name\":");
        buffer_put_json(&trace->out, catalog_string(&trace->catalog, thread->who.comm));
        buffer_printf(&trace->out, ",\"args\":{\"tid\":%u,\"preempted\":%d}}", thread->who.tid,
                      run->preempted);
    }
}

static void put_notes(struct trace *trace, uint32_t host) {
    struct request *request = trace->request;
    CLEANUP(notes_release)
    struct notes notes =
        notes_read(&request->query, &request->filter, NOTES_OF_EVENTS | NOTES_OF_VITALS, host);
    CLEANUP(buffer_release) struct buffer text = {0};
    EACH_ROW (struct note, note, &notes.rows) {
        bool vital = note->kind == NOTE_VITAL;
        start_event(trace, vital ? 'C' : 'i', export_id(host, 0), 0);
        put_microseconds(&trace->out, "ts", MAX(note->span.start_ns - trace->window.start_ns, 0));
        buffer_put_text(&trace->out, ",\"name\":");
        buffer_put_json(&trace->out, vital ? notes_string(&notes, note->key)
                                           : note_describe(&notes, note, &text));
        if (vital)
            buffer_printf(&trace->out, ",\"cat\":\"vital\",\"args\":{\"value\":%" PRId64 "}}",
                          note->value);
        else
            buffer_printf(&trace->out, ",\"cat\":\"%s\",\"s\":\"g\"}",
                          note->kind == NOTE_MARK ? "mark" : "loss");
    }
}

static void put_gaps(struct trace *trace, uint32_t host) {
    struct request *request = trace->request;
    const char *host_name = archive_host_name(&request->query.archive, host);
    if (!filter_has_name(&request->filter, FILTER_HOST, host_name))
        return;
    struct filter filter = filter_for_all_events(&request->filter);
    filter_set_name(&filter, FILTER_HOST, host_name);
    CLEANUP(unrecorded_release) struct table events = unrecorded_by_event(&request->query, &filter);
    // Their thread ids are below those of the CPUs' tracks.
    struct track track = {.pid = export_id(host, 0), .tid = INT32_MAX - CHUNK_MAX_CPUS};
    EACH_ROW (struct event_gaps, row, &events) {
        CLEANUP(buffer_release) struct buffer name = {0};
        buffer_printf(&name, "Gaps in %s", row->event.name);
        EACH_ROW (struct gap, gap, &row->gaps) {
            start_span(trace, track, host_name, buffer_text(&name), gap->span);
            buffer_printf(&trace->out, ",\"cat\":\"gap\",\"name\":\"%s\"}", gap_describe(gap).text);
        }
        track.tid--;
    }
}

void export_trace(struct request *request) {
    const struct archive *archive = &request->query.archive;
    struct trace trace = {request, query_window(&request->query, &request->filter),
                          catalog_make(DETAIL_NAME | DETAIL_UNKNOWN_MODULE),
                          .tracks = TABLE_KEYED(struct track, end_ns)};
    struct filter filter = request->filter;
    filter.kinds |= KIND(STREAM_WAITS);
    filter.kinds &= ~KIND(STREAM_SWITCHES);
    buffer_printf(&trace.out,
                  "{\"otherData\":{\"start_unix_ns\":\"%" PRId64 "\"},\"traceEvents\":[\n"
                  "{\"ph\":\"M\",\"pid\":0,\"tid\":0,\"name\":\"process_sort_index\",\"args\":{"
                  "\"sort_index\":-1}}",
                  trace.window.start_ns);
    for (uint32_t host = 0; host < archive->hosts.count; host++) {
        put_name(&trace, "process", export_id(host, 0), 0, archive_host_name(archive, host));
        put_notes(&trace, host);
        put_gaps(&trace, host);
    }
    CLEANUP(merge_release) struct merge merge = merge_start(&request->query, &filter);
    for (const struct chunk_sample *sample; (sample = merge_next(&merge));) {
        export_need_time(merge.slice);
        put_sample(&trace, merge.slice, sample);
    }
    put_runs(&trace);
    buffer_put_text(&trace.out, "\n]}\n");
    print_buffer(&trace.out);
    catalog_release(&trace.catalog);
    strings_release(&trace.names);
    table_release(&trace.tracks);
    buffer_release(&trace.out);
}
