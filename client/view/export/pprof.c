// pprof's profile.proto, gzipped. A profile is a sequence of fields, so it is written as it is
// walked, with no message tree in memory.
#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"
#include "client/view/export/export.h"
#include "client/view/query/tree.h"

#include <zlib.h>

// Field numbers of the message Profile. Those of the inner messages count from 1, as written below.
enum {
    SAMPLE_TYPE = 1,
    SAMPLE = 2,
    MAPPING = 3,
    LOCATION = 4,
    FUNCTION = 5,
    STRING = 6,
    TIME_NANOS = 9,
    DURATION_NANOS = 10,
    PERIOD_TYPE = 11,
    PERIOD = 12,
    COMMENT = 13,
};

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2
};

// Snapshots hold no addresses, so each module is given a range of its own.
#define MODULE_SHIFT 40

struct pprof_sample {
    uint32_t thread;
    uint32_t stack;
    struct stack_sums sums;
};

struct pprof {
    gzFile file;
    struct catalog catalog; // Its strings are the profile's.
    struct buffer out, message, inner;
};

static void put_number(struct buffer *out, uint32_t field, uint64_t value) {
    buffer_put_varint(out, field << 3 | WIRE_VARINT);
    buffer_put_varint(out, value);
}

// Empties BODY.
static void put_message(struct buffer *out, uint32_t field, struct buffer *body) {
    must(buffer_status(body));
    buffer_put_varint(out, field << 3 | WIRE_BYTES);
    buffer_put_varint(out, body->size);
    buffer_put(out, body->data, body->size);
    buffer_clear(body);
}

// Fields 1, 2 and so on.
static void put_numbers(struct buffer *out, const uint64_t *values, size_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i] != 0)
            put_number(out, i + 1, values[i]);
}

#define PUT_NUMBERS(out, ...)                                                                      \
    put_numbers(out, (uint64_t[]){__VA_ARGS__}, ARRAY_SIZE(((uint64_t[]){__VA_ARGS__})))

static void finish_message(struct pprof *pprof, uint32_t field) {
    put_message(&pprof->out, field, &pprof->message);
    must(buffer_status(&pprof->out));
    if (gzfwrite(pprof->out.data, 1, pprof->out.size, pprof->file) != pprof->out.size)
        die(EXIT_FAILURE, "can't write the profile: %m");
    buffer_clear(&pprof->out);
}

static void write_type(struct pprof *pprof, uint32_t field, const char *type, const char *unit) {
    uint32_t type_id = catalog_add_text(&pprof->catalog, type),
             unit_id = catalog_add_text(&pprof->catalog, unit);
    PUT_NUMBERS(&pprof->message, type_id, unit_id);
    finish_message(pprof, field);
}

static void write_samples(struct pprof *pprof, const struct table *samples) {
    static const char *const names[] = {"host",   "unit", "container", "process",
                                        "thread", "pid",  "tid"};
    const size_t text_labels = 5;
    uint32_t keys[ARRAY_SIZE(names)], frames[CHUNK_MAX_DEPTH];
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        keys[i] = catalog_add_text(&pprof->catalog, names[i]);
    EACH_ROW (struct pprof_sample, sample, samples) {
        // A sample without a stack is in the unknown frame 0, or pprof would leave it out.
        frames[0] = 0;
        uint32_t depth = stack_frames(catalog_stacks(&pprof->catalog), sample->stack, frames);
        for (uint32_t i = 0; i < MAX(depth, 1); i++)
            buffer_put_varint(&pprof->inner, frames[i] + 1);
        put_message(&pprof->message, 1, &pprof->inner);
        put_number(&pprof->message, 2, sample->sums.samples);
        put_number(&pprof->message, 2, sample->sums.weight);
        const struct catalog_thread *thread = catalog_thread(&pprof->catalog, sample->thread);
        const struct chunk_thread *who = &thread->who;
        const uint32_t values[] = {thread->host, who->unit, who->container, who->process,
                                   who->comm,    who->pid,  who->tid};
        for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
            if (values[i] == 0)
                continue;
            put_number(&pprof->inner, 1, keys[i]);
            put_number(&pprof->inner, i < text_labels ? 2 : 3, values[i]);
            put_message(&pprof->message, 3, &pprof->inner);
        }
        finish_message(pprof, SAMPLE);
    }
}

static void write_code(struct pprof *pprof) {
    struct catalog *catalog = &pprof->catalog;
    for (uint64_t i = 1; i < catalog->modules.count; i++) {
        const struct chunk_module *module = table_row(&catalog->modules, (uint32_t)i);
        // The last says that its names are final, so pprof does not go looking for the file.
        PUT_NUMBERS(&pprof->message, i, i << MODULE_SHIFT, (i + 1) << MODULE_SHIFT, 0, module->path,
                    module->build_id, true);
        finish_message(pprof, MAPPING);
    }
    CLEANUP(table_release) struct table functions = TABLE_OF(uint64_t);
    CLEANUP(buffer_release) struct buffer label = {0};
    for (uint32_t i = 0; i < catalog->frames.count; i++) {
        const struct catalog_frame *row = table_row(&catalog->frames, i);
        struct frame_view frame = catalog_frame(catalog, i);
        uint64_t address =
            frame.has_offset ? ((uint64_t)row->module << MODULE_SHIFT) + row->offset : 0;
        frame.has_offset = false;
        buffer_clear(&label);
        frame_put_label(&label, frame);
        uint32_t name = catalog_add_text(catalog, buffer_text(&label)), known = functions.count;
        uint32_t function =
            must(table_intern(&functions, &(uint64_t){(uint64_t)name << 32 | row->file})) + 1;
        if (functions.count > known) {
            PUT_NUMBERS(&pprof->message, function, name, 0, row->file);
            finish_message(pprof, FUNCTION);
        }
        PUT_NUMBERS(&pprof->message, i + 1, row->module, address);
        PUT_NUMBERS(&pprof->inner, function, row->line);
        put_message(&pprof->message, 4, &pprof->inner);
        finish_message(pprof, LOCATION);
    }
}

// pprof divides by the duration to show CPU use, so that is the recorded time. Gaps are comments.
static void put_recorded_time(struct pprof *pprof, struct request *request) {
    struct span window = query_window(&request->query, &request->filter);
    CLEANUP(coverage_release)
    struct coverage coverage = unrecorded_read_coverage(&request->query, &request->filter);
    CLEANUP(table_release) struct table gaps = unrecorded_gaps(&coverage, window);
    CLEANUP(buffer_release) struct buffer text = {0};
    int64_t start_ns = window.start_ns;
    EACH_ROW (struct gap, gap, &gaps) {
        if (gap->share == 0 && gap->span.start_ns == start_ns)
            start_ns = gap->span.end_ns;
        put_number(&pprof->out, COMMENT,
                   catalog_add_text(&pprof->catalog, gap_phrase(request->event.name, gap, &text)));
    }
    put_number(&pprof->out, TIME_NANOS, (uint64_t)start_ns);
    put_number(&pprof->out, DURATION_NANOS, coverage_ns(&coverage, window));
}

void export_pprof(struct request *request) {
    struct pprof pprof = {must_have(gzdopen(dup(STDOUT_FILENO), "wb1")),
                          catalog_make(DETAIL_FUNCTION | DETAIL_ADDRESS | DETAIL_LINE)};
    CLEANUP(table_release) struct table samples = TABLE_KEYED(struct pprof_sample, sums);
    EACH_SLICE (slice, &request->query, &request->filter) {
        EACH_SAMPLE (sample, slice) {
            struct pprof_sample key = {catalog_add_thread(&pprof.catalog, slice, sample->thread),
                                       catalog_add_stack(&pprof.catalog, slice, sample->stack)};
            struct pprof_sample *row = table_upsert(&samples, &key);
            row->sums.samples++;
            row->sums.weight += slice_weight(slice, sample);
        }
        request->event.period = slice->chunk->stream.period;
    }
    if (samples.count == 0)
        request_warn_empty(request);
    uint32_t kind = request->event.kind;
    const char *type = kind == STREAM_CPU     ? "cpu"
                       : kind == STREAM_WAITS ? "wait"
                                              : request->event.name;
    const char *unit = kind == STREAM_CPU || kind == STREAM_WAITS ? "nanoseconds" : "count";
    put_recorded_time(&pprof, request);
    put_number(&pprof.out, PERIOD, request->event.period);
    write_type(&pprof, SAMPLE_TYPE, "samples", "count");
    write_type(&pprof, SAMPLE_TYPE, type, unit);
    write_type(&pprof, PERIOD_TYPE, type, unit);
    write_samples(&pprof, &samples);
    write_code(&pprof);
    for (uint32_t i = 0; i < pprof.catalog.strings.count; i++) {
        text_put_printable(&pprof.message, catalog_string(&pprof.catalog, i));
        finish_message(&pprof, STRING);
    }
    if (gzclose(pprof.file) != Z_OK)
        die(EXIT_FAILURE, "can't write the profile: %m");
    catalog_release(&pprof.catalog);
    buffer_release(&pprof.out);
    buffer_release(&pprof.message);
    buffer_release(&pprof.inner);
}
