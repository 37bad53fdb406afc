#include "client/view/query/catalog.h"

struct catalog catalog_make(unsigned detail) {
    struct catalog catalog = {
        .detail = detail,
        .modules = TABLE_OF(struct chunk_module),
        .frames = TABLE_OF(struct catalog_frame),
        .stacks = TABLE_OF(struct chunk_stack),
        .threads = TABLE_OF(struct catalog_thread),
    };
    catalog_add_text(&catalog, "");
    must(table_intern(&catalog.modules, &(struct chunk_module){0}));
    must(table_intern(&catalog.frames, &(struct catalog_frame){0}));
    must(table_intern(&catalog.threads, &(struct catalog_thread){0}));
    // Not to be found: a stack of one unknown frame has the same contents.
    must(table_extend(&catalog.stacks, 1));
    return catalog;
}

void catalog_release(struct catalog *catalog) {
    strings_release(&catalog->strings);
    table_release(&catalog->modules);
    table_release(&catalog->frames);
    table_release(&catalog->stacks);
    table_release(&catalog->threads);
}

// A memo holds the catalog's number plus one.
uint32_t catalog_add_string(struct catalog *catalog, const struct slice *slice, uint32_t string) {
    uint32_t *memo = &slice_memo(slice, MEMO_STRINGS)[string];
    if (*memo == 0)
        *memo = catalog_add_text(catalog, slice_string(slice, string)) + 1;
    return *memo - 1;
}

static uint32_t add_module(struct catalog *catalog, const struct slice *slice, uint32_t module) {
    uint32_t *memo = &slice_memo(slice, CHUNK_MODULES)[module];
    if (*memo == 0) {
        struct chunk_module row = chunk_modules(slice->chunk)[module];
        bool exact = catalog->detail & DETAIL_ADDRESS;
        const char *path = slice_string(slice, row.path);
        row.path = catalog_add_text(catalog, exact ? path : path_base(path));
        row.build_id = exact ? catalog_add_string(catalog, slice, row.build_id) : 0;
        *memo = must(table_intern(&catalog->modules, &row)) + 1;
    }
    return *memo - 1;
}

static uint32_t intern_frame(struct catalog *catalog, const struct slice *slice, uint32_t frame) {
    const struct chunk_frame *in = &chunk_frames(slice->chunk)[frame];
    uint32_t kind = chunk_modules(slice->chunk)[in->module].kind;
    unsigned detail = catalog->detail;
    struct catalog_frame out = {0};
    if (detail & DETAIL_NAME)
        out.name = kind == MODULE_TRUNCATED ? catalog_add_text(catalog, TRUNCATED_NAME)
                                            : catalog_add_string(catalog, slice, in->name);
    if (detail & DETAIL_MODULE || (!out.name && detail & DETAIL_UNKNOWN_MODULE))
        out.module = add_module(catalog, slice, in->module);
    else if (out.name && kind == MODULE_KERNEL)
        out.module = must(table_intern(&catalog->modules, &(struct chunk_module){.kind = kind}));
    if (kind != MODULE_TRUNCATED &&
        (detail & DETAIL_ADDRESS || (!out.name && detail & DETAIL_UNKNOWN_OFFSET)))
        out.offset = in->offset;
    if (detail & DETAIL_LINE) {
        struct location location = slice_location(slice, frame);
        out.file = catalog_add_string(catalog, slice, location.file);
        out.line = location.line;
    }
    return must(table_intern(&catalog->frames, &out));
}

uint32_t catalog_add_frame(struct catalog *catalog, const struct slice *slice, uint32_t frame) {
    uint32_t *memo = slice_memo(slice, CHUNK_FRAMES);
    if (memo[frame] != 0)
        return memo[frame] - 1;
    uint32_t number = intern_frame(catalog, slice, frame);
    memo[frame] = number + 1;
    // Frames are stored in address order, so one lookup serves a function's whole run of them.
    const struct chunk_frame *frames = chunk_frames(slice->chunk), *in = &frames[frame];
    if (catalog->detail & (DETAIL_LINE | DETAIL_ADDRESS) ||
        (!in->name && catalog->detail & DETAIL_UNKNOWN_OFFSET))
        return number;
    for (uint32_t i = frame + 1; i < chunk_count(slice->chunk, CHUNK_FRAMES) && !memo[i] &&
                                 frames[i].name == in->name && frames[i].module == in->module;
         i++)
        memo[i] = number + 1;
    return number;
}

uint32_t catalog_add_stack(struct catalog *catalog, const struct slice *slice, uint32_t stack) {
    const struct chunk_stack *stacks = chunk_stacks(slice->chunk);
    uint32_t *memo = slice_memo(slice, CHUNK_STACKS);
    uint32_t pending[CHUNK_MAX_DEPTH], count = 0;
    for (; stack != 0 && memo[stack] == 0; stack = stacks[stack].parent)
        pending[count++] = stack;
    uint32_t number = memo[stack];
    while (count-- > 0) {
        stack = pending[count];
        struct chunk_stack row = {number, catalog_add_frame(catalog, slice, stacks[stack].frame)};
        number = memo[stack] = must(table_intern(&catalog->stacks, &row));
    }
    return number;
}

uint32_t catalog_add_thread(struct catalog *catalog, const struct slice *slice, uint32_t thread) {
    uint32_t *memo = &slice_memo(slice, CHUNK_THREADS)[thread];
    if (*memo == 0) {
        struct catalog_thread row = {*slice_thread(slice, thread),
                                     catalog_add_text(catalog, slice->host)};
        row.who.process = thread_process(&row.who);
        uint32_t *strings[] = {&row.who.comm,   &row.who.process, &row.who.executable,
                               &row.who.cgroup, &row.who.unit,    &row.who.container};
        for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
            *strings[i] = catalog_add_string(catalog, slice, *strings[i]);
        *memo = must(table_intern(&catalog->threads, &row)) + 1;
    }
    return *memo - 1;
}

struct frame_view catalog_frame(const struct catalog *catalog, uint32_t frame) {
    const struct catalog_frame *row = table_row(&catalog->frames, frame);
    const struct chunk_module *module = table_row(&catalog->modules, row->module);
    return (struct frame_view){
        .name = catalog_string(catalog, row->name),
        .module = catalog_string(catalog, module->path),
        .file = catalog_string(catalog, row->file),
        .offset = row->offset,
        .line = row->line,
        .kind = module->kind,
        .has_offset = module->kind == MODULE_FILE && row->offset != 0,
    };
}

const char *catalog_label(const struct catalog *catalog, uint32_t frame, struct buffer *out) {
    buffer_clear(out);
    frame_put_label(out, catalog_frame(catalog, frame));
    return buffer_text(out);
}

json_object *catalog_stack_json(const struct catalog *catalog, uint32_t stack) {
    CLEANUP(buffer_release) struct buffer name = {0};
    json_object *names = json_object_new_array();
    uint32_t frames[CHUNK_MAX_DEPTH];
    for (uint32_t depth = stack_frames(catalog_stacks(catalog), stack, frames); depth-- > 0;) {
        buffer_clear(&name);
        frame_put_name(&name, catalog_frame(catalog, frames[depth]));
        json_push(&names, json_new_text(buffer_text(&name)));
    }
    return names;
}
