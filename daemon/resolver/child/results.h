// Writes the results of a batch, and numbers the frames that it defines. Results are sent in
// pieces, so neither side ever holds many.
#pragma once

#include "core/format/chunk.h"
#include "daemon/resolver/child/meter.h"

struct results {
    struct buffer buffer;
    uint32_t edition; // Never 0. Changes when frames are forgotten.
    uint32_t frame_count;
    size_t name_bytes;
    size_t name_bytes_before; // The current stack.
};

struct frame_definition {
    uint64_t address;
    uint64_t late_id; // Or 0.
    const char *name;
    const char *build_id;
};

void results_forget(struct results *results);

// It may forget frames first.
void results_begin_stack(struct results *results);
// Whether the stack has used up its room for new names, and has to end.
bool results_stack_is_full(const struct results *results);
// Adds a frame to the stack, and returns its number.
uint32_t results_define_frame(struct results *results, struct frame_definition frame);
void results_end_stack(struct results *results, enum truncation truncation);

static inline void results_put_frame(struct results *results, uint32_t number) {
    buffer_put_varint(&results->buffer, FRAME_KNOWN + number);
}

void results_put_late_name(struct results *results, uint64_t id, const char *name);
void results_end_request(struct results *results, const struct meter *meter);
void results_send(struct results *results);
