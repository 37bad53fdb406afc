#include "daemon/resolver/client/replies.h"

#include "core/unwind/walk.h"

#define MAX_SPENT_NS (60 * NS_PER_SEC)

int replies_init(struct replies *replies) {
    *replies = (struct replies){.known = chunk_new(),
                                .edition = 1,
                                .requests = TABLE_OF(bool),
                                .frames = TABLE_OF(uint32_t)};
    return replies->known ? 0 : -ENOMEM;
}

void replies_release(struct replies *replies) {
    chunk_free(TAKE(replies->known));
    table_release(&replies->requests);
    table_release(&replies->frames);
}

void replies_forget(struct replies *replies) {
    chunk_clear(replies->known);
    replies->edition++;
    replies->name_bytes = 0;
}

void replies_begin_batch(struct replies *replies) {
    table_clear(&replies->requests);
    replies->done = 0;
    replies->has_stack = false;
}

int replies_expect(struct replies *replies, bool is_sample) {
    return table_append(&replies->requests, &is_sample) < 0 ? -ENOMEM : 0;
}

static bool is_sample(const struct replies *replies, uint32_t request) {
    return *(bool *)table_row(&replies->requests, request);
}

static bool is_build_id(const char *text) {
    size_t digits = strspn(text, "0123456789abcdef");
    return text[digits] == 0 && digits < sizeof(struct build_id);
}

int replies_parse_question(const struct replies *replies, uint32_t type, struct cursor body,
                           struct question *question) {
    uint64_t request = cursor_varint(&body);
    uint64_t address = cursor_varint(&body);
    const char *build_id = type == MESSAGE_DEBUG ? cursor_string(&body) : "";
    const char *link = type == MESSAGE_DEBUG ? cursor_string(&body) : "";
    if (body.failed || cursor_left(&body) > 0 || request < replies->done ||
        request >= replies->requests.count || !is_build_id(build_id))
        return -EPROTO;
    bool is_for_file = type == MESSAGE_FILE || type == MESSAGE_DEBUG;
    if (is_for_file ? !is_sample(replies, (uint32_t)request) : type != MESSAGE_JIT_MAP)
        return -EPROTO;
    *question = (struct question){.type = type, .request = (uint32_t)request, .address = address};
    memcpy(question->build_id.hex, build_id, strlen(build_id));
    // A file may hold any link. One that is no base name finds nothing.
    if (strlen(link) <= NAME_MAX && !strchr(link, '/'))
        memcpy(question->link, link, strlen(link));
    return 0;
}

static int define_module(struct chunk *known, struct frame_origin origin) {
    if (origin.kind == MODULE_NONE)
        return 0;
    bool is_file = origin.kind == MODULE_FILE;
    int path = chunk_intern_string(known, is_file ? origin.path : "[jit]");
    int build_id = chunk_intern_string(known, is_file ? origin.build_id : "");
    if (path < 0 || build_id < 0)
        return -ENOMEM;
    struct chunk_module module = {
        .kind = origin.kind, .path = (uint32_t)path, .build_id = (uint32_t)build_id};
    return chunk_intern(known, CHUNK_MODULES, &module);
}

int replies_add_frame(struct chunk *chunk, struct frame_origin origin, const char *name) {
    int module = define_module(chunk, origin);
    int name_id = chunk_intern_string(chunk, name);
    if (module < 0 || name_id < 0)
        return -ENOMEM;
    struct chunk_frame frame = {
        .offset = origin.offset, .module = (uint32_t)module, .name = (uint32_t)name_id};
    return table_append(&chunk->tables[CHUNK_FRAMES], &frame);
}

// Returns the new frame's row.
static int parse_definition(struct replies *replies, struct cursor *body,
                            const struct reply_handler *handler) {
    uint64_t address = cursor_varint(body);
    uint64_t late_id = cursor_varint(body);
    const char *name = cursor_string(body);
    const char *build_id = cursor_string(body);
    replies->name_bytes += strlen(name);
    if (body->failed || !is_build_id(build_id) || replies->name_bytes > RESOLVER_MAX_NAME_BYTES ||
        chunk_count(replies->known, CHUNK_FRAMES) > RESOLVER_MAX_FRAMES)
        return -EPROTO;
    struct frame_origin origin =
        handler->locate(handler->context, replies->done, address, build_id);
    if (origin.kind == MODULE_NONE)
        name = "";
    else if (origin.kind == MODULE_JIT || late_id != 0)
        origin = (struct frame_origin){.kind = MODULE_JIT, .offset = late_id};
    return replies_add_frame(replies->known, origin, name);
}

static int parse_frame(struct replies *replies, uint64_t code, struct cursor *body,
                       const struct reply_handler *handler) {
    if (code == FRAME_DEFINED)
        return parse_definition(replies, body, handler);
    uint64_t row = code - FRAME_KNOWN;
    return row < chunk_count(replies->known, CHUNK_FRAMES) ? (int)row : -EPROTO;
}

static int parse_stack(struct replies *replies, struct cursor *body,
                       const struct reply_handler *handler) {
    if (!is_sample(replies, replies->done) || replies->has_stack)
        return -EPROTO;
    table_clear(&replies->frames);
    for (uint64_t code; (code = cursor_varint(body)) != FRAME_END;) {
        if (replies->frames.count == WALK_MAX_DEPTH)
            return -EPROTO;
        int row = parse_frame(replies, code, body, handler);
        if (row < 0)
            return row;
        if (table_append(&replies->frames, &row) < 0)
            return -ENOMEM;
    }
    uint64_t truncation = cursor_varint(body);
    if (body->failed || truncation > TRUNCATION_OVER_BUDGET)
        return -EPROTO;
    replies->has_stack = true;
    struct stack_reply stack = {.frames = replies->frames.rows,
                                .count = replies->frames.count,
                                .truncation = (enum truncation)truncation};
    handler->on_stack(handler->context, replies->done, &stack);
    return 0;
}

static int parse_late_name(const struct replies *replies, struct cursor *body,
                           const struct reply_handler *handler) {
    uint64_t id = cursor_varint(body);
    const char *name = cursor_string(body);
    if (body->failed || id == 0 || is_sample(replies, replies->done))
        return -EPROTO;
    handler->on_late_name(handler->context, replies->done, id, name);
    return 0;
}

static int parse_done(struct replies *replies, struct cursor *body,
                      const struct reply_handler *handler) {
    struct request_outcome outcome;
    outcome.spent.first_ns = cursor_varint(body);
    outcome.spent.again_ns = cursor_varint(body);
    outcome.was_refused = cursor_varint(body) != 0;
    if (body->failed || is_sample(replies, replies->done) != replies->has_stack)
        return -EPROTO;
    outcome.spent.first_ns = MIN(outcome.spent.first_ns, MAX_SPENT_NS);
    outcome.spent.again_ns = MIN(outcome.spent.again_ns, MAX_SPENT_NS);
    handler->on_done(handler->context, replies->done, outcome);
    replies->done++;
    replies->has_stack = false;
    return 0;
}

static int parse_result(struct replies *replies, struct cursor *body,
                        const struct reply_handler *handler) {
    uint64_t result = cursor_varint(body);
    if (body->failed || replies_are_complete(replies))
        return -EPROTO;
    switch (result) {
    case RESULT_FORGET:
        replies_forget(replies);
        return 0;
    case RESULT_STACK:
        return parse_stack(replies, body, handler);
    case RESULT_LATE_NAME:
        return parse_late_name(replies, body, handler);
    case RESULT_DONE:
        return parse_done(replies, body, handler);
    default:
        return -EPROTO;
    }
}

int replies_parse_results(struct replies *replies, struct cursor body,
                          const struct reply_handler *handler) {
    int r = cursor_left(&body) > 0 ? 0 : -EPROTO;
    while (r == 0 && cursor_left(&body) > 0)
        r = parse_result(replies, &body, handler);
    return r;
}
