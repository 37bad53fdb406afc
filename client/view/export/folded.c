#include "client/view/cli/output.h"
#include "client/view/export/export.h"

struct folded_line {
    uint32_t comm;
    uint32_t stack;
    uint64_t weight;
};

// A semicolon would split the name in two.
static void add_name(struct strings *names, const char *name) {
    CLEANUP(buffer_release) struct buffer safe = {0};
    text_put_printable(&safe, name);
    for (char *at = (char *)buffer_text(&safe); (at = strchr(at, ';'));)
        *at = ':';
    must(strings_append(names, buffer_text(&safe), safe.size));
}

void export_folded(struct request *request) {
    CLEANUP(catalog_release) struct catalog catalog = catalog_make(DETAIL_NAME);
    CLEANUP(table_release) struct table lines = TABLE_KEYED(struct folded_line, weight);
    bool waits = request->event.kind == STREAM_WAITS;
    EACH_SLICE (slice, &request->query, &request->filter)
        EACH_SAMPLE (sample, slice) {
            uint32_t comm = slice_thread(slice, sample->thread)->comm;
            struct folded_line key = {catalog_add_string(&catalog, slice, comm),
                                      catalog_add_stack(&catalog, slice, sample->stack)};
            struct folded_line *line = table_upsert(&lines, &key);
            line->weight += waits ? slice_weight(slice, sample) / NS_PER_US : 1;
        }

    CLEANUP(strings_release) struct strings comms = {0}, names = {0};
    CLEANUP(buffer_release) struct buffer out = {0};
    add_name(&comms, UNKNOWN_NAME);
    for (uint32_t i = 1; i < catalog.strings.count; i++)
        add_name(&comms, catalog_string(&catalog, i));
    add_name(&names, UNKNOWN_NAME);
    for (uint32_t i = 1; i < catalog.frames.count; i++)
        add_name(&names, catalog_label(&catalog, i, &out));
    buffer_clear(&out);
    output_begin();
    EACH_ROW (struct folded_line, line, &lines) {
        uint32_t frames[CHUNK_MAX_DEPTH];
        buffer_put_text(&out, strings_get(&comms, line->comm));
        for (uint32_t i = stack_frames(catalog_stacks(&catalog), line->stack, frames); i-- > 0;) {
            buffer_put(&out, ";", 1);
            buffer_put_text(&out, strings_get(&names, frames[i]));
        }
        buffer_put(&out, " ", 1);
        buffer_put_number(&out, line->weight);
        buffer_put(&out, "\n", 1);
        print_buffer(&out);
    }
    if (lines.count == 0)
        request_warn_empty(request);
}
