#include "daemon/resolver/child/results.h"

#include "core/unwind/walk.h"

#define PIECE_BYTES (256 * KIB)
#define STACK_NAME_BYTES (512 * KIB)

void results_forget(struct results *results) {
    results->edition++;
    results->frame_count = 0;
    results->name_bytes = 0;
}

void results_begin_stack(struct results *results) {
    if (results->frame_count + WALK_MAX_DEPTH > RESOLVER_MAX_FRAMES ||
        results->name_bytes + STACK_NAME_BYTES + CHUNK_MAX_STRING_BYTES > RESOLVER_MAX_NAME_BYTES) {
        buffer_put_varint(&results->buffer, RESULT_FORGET);
        results_forget(results);
    }
    results->name_bytes_before = results->name_bytes;
    buffer_put_varint(&results->buffer, RESULT_STACK);
}

bool results_stack_is_full(const struct results *results) {
    return results->name_bytes - results->name_bytes_before >= STACK_NAME_BYTES;
}

static size_t put_name(struct results *results, const char *name) {
    size_t length = strnlen(name, CHUNK_MAX_STRING_BYTES);
    buffer_put(&results->buffer, name, length);
    buffer_put(&results->buffer, "", 1);
    return length;
}

uint32_t results_define_frame(struct results *results, struct frame_definition frame) {
    buffer_put_varint(&results->buffer, FRAME_DEFINED);
    buffer_put_varint(&results->buffer, frame.address);
    buffer_put_varint(&results->buffer, frame.late_id);
    results->name_bytes += put_name(results, frame.name ? frame.name : "");
    buffer_put_string(&results->buffer, frame.build_id ? frame.build_id : "");
    return ++results->frame_count;
}

void results_end_stack(struct results *results, enum truncation truncation) {
    buffer_put_varint(&results->buffer, FRAME_END);
    buffer_put_varint(&results->buffer, truncation);
}

void results_send(struct results *results) {
    if (results->buffer.size > 0 || results->buffer.failed)
        channel_send(MESSAGE_RESULTS, &results->buffer);
    buffer_clear(&results->buffer);
}

static void send_if_large(struct results *results) {
    if (results->buffer.size >= PIECE_BYTES)
        results_send(results);
}

void results_put_late_name(struct results *results, uint64_t id, const char *name) {
    buffer_put_varint(&results->buffer, RESULT_LATE_NAME);
    buffer_put_varint(&results->buffer, id);
    put_name(results, name);
    send_if_large(results);
}

void results_end_request(struct results *results, const struct meter *meter) {
    buffer_put_varint(&results->buffer, RESULT_DONE);
    buffer_put_varint(&results->buffer, meter->spent.first_ns);
    buffer_put_varint(&results->buffer, meter->spent.again_ns);
    buffer_put_varint(&results->buffer, meter->was_refused);
    send_if_large(results);
}
