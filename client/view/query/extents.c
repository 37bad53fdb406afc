#include "client/view/query/extents.h"

// STREAM_NOTES for a kind of a later release.
static uint32_t kind_named(const char *name) {
    static const char *const names[] = {[STREAM_CPU] = "cpu",
                                        [STREAM_EVENT] = "event",
                                        [STREAM_WAITS] = "waits",
                                        [STREAM_SWITCHES] = "switches"};
    for (uint32_t kind = STREAM_CPU; kind < ARRAY_SIZE(names); kind++)
        if (streq(name, names[kind]))
            return kind;
    return STREAM_NOTES;
}

static void add_event(struct extents *extents, json_object *event) {
    struct header_extent extent = {
        .name = must(strings_intern(&extents->names, json_get_text(event, "name"))),
        .kind = kind_named(json_get_text(event, "kind")),
        .untimed = !json_get_bool(event, "timed")};
    json_object *cpus = json_get(event, "cpus", json_type_array);
    for (size_t i = 0; i < json_length(cpus); i++) {
        json_object *item = json_object_array_get_idx(cpus, i);
        int64_t cpu = json_get_int(item, "cpu");
        struct span span = {.start_ns = time_clamp(json_get_int(item, "start_ns")),
                            .end_ns = time_clamp(json_get_int(item, "end_ns")) + 1};
        if (cpu < 0 || cpu >= CHUNK_MAX_CPUS || span.end_ns <= span.start_ns)
            continue;
        // Nearly always all CPUs have one span, and a fleet has a hundred thousand CPUs.
        if (cpu == extent.first_cpu + extent.cpu_count && span.start_ns == extent.span.start_ns &&
            span.end_ns == extent.span.end_ns) {
            extent.cpu_count++;
            continue;
        }
        if (extent.cpu_count > 0)
            must(table_append(&extents->of_header, &extent));
        extent.first_cpu = (uint32_t)cpu;
        extent.cpu_count = 1;
        extent.span = span;
    }
    must(table_append(&extents->of_header, &extent));
}

static bool follows(const struct block *block, const struct block *previous) {
    return previous && previous->stream_id == block->stream_id &&
           previous->first_sample + previous->samples == block->first_sample;
}

static void add_chunks(struct extents *extents, const struct snapshot *snapshot,
                       const uint8_t *data) {
    const struct block *previous = NULL;
    for (size_t i = 0; i < snapshot->chunk_count; i++) {
        const struct block *block = &snapshot->chunks[i];
        if (block->samples == 0 || block->stream_kind == STREAM_NOTES ||
            block->stream_kind > STREAM_SWITCHES)
            continue;
        int64_t start_ns = time_clamp(block->start_ns);
        struct span span = {.start_ns = start_ns,
                            .end_ns = MAX(time_clamp(block->end_ns), start_ns) + 1};
        if (!follows(block, previous))
            must(table_append(&extents->of_chunks, &(struct chunk_extent){.span = span}));
        previous = block;
        struct chunk_extent *extent = table_row(&extents->of_chunks, extents->of_chunks.count - 1);
        extent->span = span_join(extent->span, span);
        if (extent->smallest.size == 0 || block->size < extent->smallest.size) {
            extent->smallest = *block;
            extent->smallest.data = NULL;
            extent->smallest_offset = (uint64_t)(block->data - data);
        }
    }
}

struct extents extents_read(const struct snapshot *snapshot, const uint8_t *data) {
    json_object *events = json_get(snapshot->header, "events", json_type_array);
    struct extents extents = {.header_lists_events = events != NULL,
                              .of_header = TABLE_OF(struct header_extent),
                              .of_chunks = TABLE_OF(struct chunk_extent)};
    for (size_t i = 0; i < json_length(events); i++)
        add_event(&extents, json_object_array_get_idx(events, i));
    add_chunks(&extents, snapshot, data);
    return extents;
}

void extents_release(struct extents *extents) {
    table_release(&extents->of_header);
    table_release(&extents->of_chunks);
    strings_release(&extents->names);
}
