// The one way to read bytes that come from outside. A read past the end yields zero and sets
// `failed`, which stays set, so a parser checks once after a run of reads.
#pragma once

#include "core/base/base.h"

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size) {
    const uint8_t *start = data ? data : (const void *)"";
    return (struct cursor){.at = start, .end = start + size};
}

static inline size_t cursor_left(const struct cursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor) {
    cursor->failed = true;
    cursor->at = cursor->end;
}

// The next SIZE bytes, in place and perhaps unaligned. NULL if there are fewer.
static inline const void *cursor_take(struct cursor *cursor, uint64_t size) {
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return NULL;
    }
    cursor->at += size;
    return cursor->at - size;
}

static inline void cursor_copy(struct cursor *cursor, void *out, size_t size) {
    const void *data = cursor_take(cursor, size);
    if (data)
        memcpy(out, data, size);
    else
        memset(out, 0, size);
}

// Fixed-size integers are in the host's byte order.
static inline uint32_t cursor_u32(struct cursor *cursor) {
    uint32_t value;
    cursor_copy(cursor, &value, sizeof value);
    return value;
}

static inline uint64_t cursor_u64(struct cursor *cursor) {
    uint64_t value;
    cursor_copy(cursor, &value, sizeof value);
    return value;
}

static inline uint64_t cursor_varint(struct cursor *cursor) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

// A NUL-ended string, in place. "" if it has no end.
static inline const char *cursor_string(struct cursor *cursor) {
    const uint8_t *nul =
        cursor->at < cursor->end ? memchr(cursor->at, 0, cursor_left(cursor)) : NULL;
    if (!nul) {
        cursor_fail(cursor);
        return "";
    }
    const char *text = (const char *)cursor->at;
    cursor->at = nul + 1;
    return text;
}
