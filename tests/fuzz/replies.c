// What a resolver that has been taken over might send. Whatever the daemon accepts must be in range
// and in order, and must name no module but those that the daemon gave.
#include "daemon/resolver/client/replies.h"
#include "core/unwind/walk.h"
#include "tests/fuzz/fuzz.h"

#define REQUESTS 8
#define PATH "/the/only/file"

struct check {
    struct replies replies;
    uint8_t sample_bits; // Which requests are samples'.
    uint32_t done;
    uint32_t stacks;
};

static bool is_sample(const struct check *check, uint32_t request) {
    return check->sample_bits >> request & 1;
}

static struct frame_origin locate(void *context, uint32_t request, uint64_t address,
                                  const char *build_id) {
    const struct check *check = context;
    REQUIRE(request == check->done && is_sample(check, request));
    REQUIRE(strlen(build_id) < sizeof(struct build_id));
    if (address % 3 != 0)
        return (struct frame_origin){.kind = address % 3 == 1 ? MODULE_JIT : MODULE_NONE};
    return (struct frame_origin){
        .kind = MODULE_FILE, .path = PATH, .build_id = build_id, .offset = address & 0xfff};
}

static void check_frame(const struct chunk *known, uint32_t row) {
    REQUIRE(row > 0 && row < chunk_count(known, CHUNK_FRAMES));
    const struct chunk_frame *frame = &chunk_frames(known)[row];
    REQUIRE(frame->module < chunk_count(known, CHUNK_MODULES));
    REQUIRE(strlen(chunk_string(known, frame->name)) <= CHUNK_MAX_STRING_BYTES);
    const struct chunk_module *module = &chunk_modules(known)[frame->module];
    const char *path = chunk_string(known, module->path);
    if (module->kind == MODULE_FILE)
        REQUIRE(streq(path, PATH) && frame->offset <= 0xfff);
    else if (module->kind == MODULE_JIT)
        REQUIRE(streq(path, "[jit]"));
    else
        REQUIRE(frame->module == 0 && frame->name == 0 && frame->offset == 0);
}

static void on_stack(void *context, uint32_t request, const struct stack_reply *stack) {
    struct check *check = context;
    REQUIRE(request == check->done && is_sample(check, request) && check->stacks++ == 0);
    REQUIRE(stack->count <= WALK_MAX_DEPTH && stack->truncation <= TRUNCATION_OVER_BUDGET);
    for (uint32_t i = 0; i < stack->count; i++)
        check_frame(check->replies.known, stack->frames[i]);
}

static void on_late_name(void *context, uint32_t request, uint64_t id, const char *name) {
    const struct check *check = context;
    REQUIRE(request == check->done && request < REQUESTS && !is_sample(check, request) && id != 0);
    fuzz_touch(name, strlen(name) + 1);
}

static void on_done(void *context, uint32_t request, struct request_outcome outcome) {
    struct check *check = context;
    REQUIRE(request == check->done && request < REQUESTS);
    REQUIRE(check->stacks == is_sample(check, request));
    REQUIRE(outcome.spent.first_ns <= INT64_MAX / 4 && outcome.spent.again_ns <= INT64_MAX / 4);
    check->done++;
    check->stacks = 0;
}

static int take_question(const struct check *check, uint32_t type, struct cursor body) {
    struct question question;
    int r = replies_parse_question(&check->replies, type, body, &question);
    if (r < 0)
        return r;
    REQUIRE(question.request >= check->done && question.request < REQUESTS);
    REQUIRE(question.type == MESSAGE_JIT_MAP || is_sample(check, question.request));
    REQUIRE(!strchr(question.link, '/') && !strpbrk(question.build_id.hex, "/."));
    return 0;
}

// The input is a byte for the kinds of request, and then messages: a type, a size and a body.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct cursor input = cursor_over(data, size);
    struct check check = {.sample_bits = fuzz_byte(&input)};
    const struct reply_handler handler = {.locate = locate,
                                          .on_stack = on_stack,
                                          .on_late_name = on_late_name,
                                          .on_done = on_done,
                                          .context = &check};
    REQUIRE(replies_init(&check.replies) == 0);
    for (uint32_t request = 0; request < REQUESTS; request++)
        REQUIRE(replies_expect(&check.replies, is_sample(&check, request)) == 0);
    for (int r = 0; r == 0 && cursor_left(&input) > 0;) {
        uint32_t type = fuzz_byte(&input);
        uint64_t wanted = cursor_varint(&input);
        size_t length = (size_t)MIN(wanted, cursor_left(&input));
        CLEANUP(freep) void *copy = fuzz_copy(cursor_take(&input, length), length);
        struct cursor body = cursor_over(copy, length);
        if (type == MESSAGE_RESULTS)
            r = replies_parse_results(&check.replies, body, &handler);
        else
            r = take_question(&check, type, body);
        REQUIRE(r == 0 || r == -EPROTO);
    }
    replies_release(&check.replies);
    return 0;
}
