#include "client/view/query/slice.h"

struct slice slice_make(void) {
    struct slice slice = {.chunk = must_have(chunk_new()), .locations = TABLE_OF(struct location)};
    for (int i = 0; i < MEMO_COUNT; i++)
        slice.memos[i] = TABLE_OF(uint32_t);
    return slice;
}

void slice_release(struct slice *slice) {
    chunk_free(TAKE(slice->chunk));
    table_release(&slice->locations);
    strings_release(&slice->texts);
    for (int i = 0; i < MEMO_COUNT; i++)
        table_release(&slice->memos[i]);
}

void slice_reset_memos(struct slice *slice) {
    for (int i = 0; i < MEMO_COUNT; i++) {
        table_clear(&slice->memos[i]);
        must(table_extend(&slice->memos[i], i == MEMO_STRINGS ? slice->chunk->strings.count
                                                              : chunk_count(slice->chunk, i)));
    }
    strings_clear(&slice->texts);
    must(strings_append(&slice->texts, "", 0));
}

uint32_t stack_frames(const struct chunk_stack *stacks, uint32_t stack,
                      uint32_t frames[CHUNK_MAX_DEPTH]) {
    uint32_t depth = 0;
    for (; stack != 0 && depth < CHUNK_MAX_DEPTH; stack = stacks[stack].parent)
        frames[depth++] = stacks[stack].frame;
    return depth;
}

struct frame_view slice_frame(const struct slice *slice, uint32_t frame) {
    const struct chunk_frame *row = &chunk_frames(slice->chunk)[frame];
    const struct chunk_module *module = &chunk_modules(slice->chunk)[row->module];
    struct location location = slice_location(slice, frame);
    return (struct frame_view){
        .name = module->kind == MODULE_TRUNCATED ? TRUNCATED_NAME : slice_string(slice, row->name),
        .module = slice_string(slice, module->path),
        .file = slice_string(slice, location.file),
        .offset = row->offset,
        .line = location.line,
        .kind = module->kind,
        .has_offset = module->kind == MODULE_FILE || (module->kind == MODULE_KERNEL && row->name),
        .inlined = location.inlined,
    };
}

void frame_put_name(struct buffer *out, struct frame_view frame) {
    buffer_put_text(out, name_or_unknown(frame.name));
    if (*frame.name && frame.kind == MODULE_KERNEL)
        buffer_put_text(out, KERNEL_SUFFIX);
}

void frame_put_label(struct buffer *out, struct frame_view frame) {
    frame_put_name(out, frame);
    if (*frame.name || !*frame.module)
        return;
    buffer_printf(out, " %s", path_base(frame.module));
    if (frame.has_offset)
        buffer_printf(out, "+0x%" PRIx64, frame.offset);
}

const char *path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

const char *wait_state_name(uint32_t flags) {
    static const char *const names[] = {"sleeping", "uninterruptible", "preempted", "unknown"};
    return names[flags & WAIT_STATE_MASK];
}
