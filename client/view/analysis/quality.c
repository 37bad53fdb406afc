#include "client/view/analysis/quality.h"

#include <math.h>

struct quality quality_make(void) {
    return (struct quality){.shortfalls = TABLE_KEYED(struct shortfall, count)};
}

void quality_release(struct quality *quality) {
    table_release(&quality->shortfalls);
    strings_release(&quality->strings);
}

static void add_shortfall(struct quality *quality, const struct chunk *chunk, uint32_t module,
                          uint32_t cause, uint64_t count) {
    if (count == 0)
        return;
    const char *path = name_or_unknown(chunk_string(chunk, chunk_modules(chunk)[module].path));
    struct shortfall key = {must(strings_intern(&quality->strings, path)), cause};
    ((struct shortfall *)table_upsert(&quality->shortfalls, &key))->count += count;
}

static uint32_t frame_kind(const struct chunk *chunk, const struct chunk_frame *frame) {
    return chunk_modules(chunk)[frame->module].kind;
}

static void add_truncation(struct quality *quality, const struct chunk *chunk,
                           const struct chunk_frame *root, uint32_t module, uint32_t samples) {
    if (root->offset == TRUNCATION_NOT_ASKED)
        return;
    quality->user_stacks += samples;
    quality->truncated_stacks += samples;
    bool is_known = root->offset != TRUNCATION_NONE && root->offset <= TRUNCATION_OVER_BUDGET;
    uint32_t cause = is_known ? (uint32_t)root->offset : UINT32_MAX;
    add_shortfall(quality, chunk, module, cause, samples);
}

void quality_add(struct quality *quality, const struct slice *slice) {
    const struct chunk *chunk = slice->chunk;
    const struct chunk_stack *stacks = chunk_stacks(chunk);
    const struct chunk_frame *frames = chunk_frames(chunk);
    uint32_t stack_count = chunk_count(chunk, CHUNK_STACKS);
    uint32_t module_count = chunk_count(chunk, CHUNK_MODULES);
    CLEANUP(freep) uint32_t *passing = NEW_ARRAY(uint32_t, stack_count);
    CLEANUP(freep) uint64_t *unnamed = NEW_ARRAY(uint64_t, module_count);
    EACH_SAMPLE (sample, slice)
        passing[sample->stack]++;

    // Children come after their parents, so each row is complete by the time that it is reached.
    for (uint32_t row = stack_count - 1; row > 0; row--) {
        uint32_t samples = passing[row], parent = stacks[row].parent;
        const struct chunk_frame *frame = &frames[stacks[row].frame];
        if (parent == 0 && frame_kind(chunk, frame) == MODULE_TRUNCATED) {
            add_truncation(quality, chunk, frame, 0, samples);
            continue;
        }
        quality->frames += samples;
        unnamed[frame->module] += frame->name ? 0 : samples;
        if (parent == 0)
            quality->user_stacks += frame_kind(chunk, frame) == MODULE_KERNEL ? 0 : samples;
        else if (stacks[parent].parent == 0 &&
                 frame_kind(chunk, &frames[stacks[parent].frame]) == MODULE_TRUNCATED)
            add_truncation(quality, chunk, &frames[stacks[parent].frame], frame->module, samples);
        else
            passing[parent] += samples;
    }
    for (uint32_t module = 0; module < module_count; module++) {
        quality->unnamed_frames += unnamed[module];
        add_shortfall(quality, chunk, module, TRUNCATION_NONE, unnamed[module]);
    }
}

static int compare_shortfalls(const void *left, const void *right) {
    const struct shortfall *a = left, *b = right;
    return COMPARE(b->count, a->count);
}

void quality_finish(struct quality *quality) {
    table_sort(&quality->shortfalls, compare_shortfalls);
}

double quality_complete_share(const struct quality *quality) {
    return 1 - ratio(quality->truncated_stacks, quality->user_stacks);
}

double quality_named_share(const struct quality *quality) {
    return 1 - ratio(quality->unnamed_frames, quality->frames);
}

struct units_text quality_describe(const struct quality *quality) {
    struct units_text out;
    // Rounded down, so that 100% means all.
    snprintf(out.text, sizeof out.text, "%.1f%% complete, %.1f%% of frames named",
             floor(quality_complete_share(quality) * 1000) / 10,
             floor(quality_named_share(quality) * 1000) / 10);
    return out;
}

void quality_to_json(const struct quality *quality, json_object **object) {
    json_object *truncations = json_object_new_array(), *unnamed = json_object_new_array();
    EACH_ROW (struct shortfall, row, &quality->shortfalls) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "module", strings_get(&quality->strings, row->module));
        if (row->cause != TRUNCATION_NONE)
            json_set_text(&item, "cause", chunk_truncation_name(row->cause));
        json_set_int(&item, row->cause ? "samples" : "frames", (int64_t)row->count);
        json_push(row->cause ? &truncations : &unnamed, item);
    }
    json_set_int(object, "user_stacks", (int64_t)quality->user_stacks);
    json_set(object, "complete_stack_share",
             json_object_new_double(quality_complete_share(quality)));
    json_set(object, "named_frame_share", json_object_new_double(quality_named_share(quality)));
    json_set(object, "truncations", truncations);
    json_set(object, "unnamed_frames", unnamed);
}
