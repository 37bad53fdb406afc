// The JSON is {"header": {...}, "chunks": [...]}. A chunk has the members of struct chunk_stream,
// and the lists "samples" and "notes", whose items have those of their structs. Rows are written
// out where they are used: "thread" and "peer" are objects, and "stack" is a list, outermost first,
// of
// {"name", "offset", "kind", "path", "build_id"}. What is left out is zero.
#include "tests/synthetic/synthetic.h"

static uint64_t number(json_object *object, const char *key) {
    return (uint64_t)json_get_int(object, key);
}

static uint32_t text(struct chunk *chunk, json_object *object, const char *key) {
    return check(chunk_intern_string(chunk, json_get_text(object, key)));
}

static uint32_t add_thread(struct chunk *chunk, json_object *in) {
    struct chunk_thread thread = {
        number(in, "pid"),         number(in, "tid"),          number(in, "uid"),
        text(chunk, in, "comm"),   text(chunk, in, "process"), text(chunk, in, "executable"),
        text(chunk, in, "cgroup"), text(chunk, in, "unit"),    text(chunk, in, "container")};
    return in ? check(chunk_intern(chunk, CHUNK_THREADS, &thread)) : 0;
}

static uint32_t add_stack(struct chunk *chunk, json_object *frames) {
    struct chunk_stack stack = {0};
    for (size_t i = 0; i < json_length(frames); i++) {
        json_object *in = json_object_array_get_idx(frames, i);
        struct chunk_module module = {number(in, "kind"), text(chunk, in, "path"),
                                      text(chunk, in, "build_id")};
        struct chunk_frame frame = {number(in, "offset"),
                                    check(chunk_intern(chunk, CHUNK_MODULES, &module)),
                                    text(chunk, in, "name")};
        stack.frame = check(chunk_intern(chunk, CHUNK_FRAMES, &frame));
        stack.parent = check(chunk_intern(chunk, CHUNK_STACKS, &stack));
    }
    return stack.parent;
}

static void add_sample(struct chunk *chunk, json_object *in) {
    struct chunk_sample sample = {.time_ns = number(in, "time_ns"),
                                  .value = number(in, "value"),
                                  .cpu = number(in, "cpu"),
                                  .thread =
                                      add_thread(chunk, json_get(in, "thread", json_type_object)),
                                  .stack = add_stack(chunk, json_get(in, "stack", json_type_array)),
                                  .fields = text(chunk, in, "fields"),
                                  .peer = add_thread(chunk, json_get(in, "peer", json_type_object)),
                                  .flags = number(in, "flags")};
    check(table_append(&chunk->tables[CHUNK_SAMPLES], &sample));
}

static void add_note(struct chunk *chunk, json_object *in) {
    struct chunk_note note = {number(in, "time_ns"),      number(in, "duration_ns"),
                              json_get_int(in, "value"),  number(in, "kind"),
                              number(in, "cpu_plus_one"), text(chunk, in, "key"),
                              text(chunk, in, "text")};
    check(table_append(&chunk->tables[CHUNK_NOTES], &note));
}

static void add_each(struct chunk *chunk, json_object *in, const char *key,
                     void (*add)(struct chunk *, json_object *)) {
    json_object *list = json_get(in, key, json_type_array);
    for (size_t i = 0; i < json_length(list); i++)
        add(chunk, json_object_array_get_idx(list, i));
}

json_object *script_generate(json_object *script, struct buffer *blocks) {
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
    check(chunk ? 0 : -ENOMEM);
    json_object *chunks = json_get(script, "chunks", json_type_array);
    for (size_t i = 0; i < json_length(chunks); i++) {
        json_object *in = json_object_array_get_idx(chunks, i);
        chunk->stream = (struct chunk_stream){
            number(in, "id"),     number(in, "first_sample"), json_get_int(in, "wall_offset_ns"),
            number(in, "period"), number(in, "kind"),         number(in, "untimed")};
        snprintf(chunk->stream.name, sizeof chunk->stream.name, "%s", json_get_text(in, "name"));
        add_each(chunk, in, "samples", add_sample);
        add_each(chunk, in, "notes", add_note);
        seal(chunk, blocks);
    }
    return json_object_get(json_get(script, "header", json_type_object));
}
