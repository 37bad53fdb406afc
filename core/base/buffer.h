// A growing byte buffer. Running out of memory is remembered, so a writer checks once, at the end.
#pragma once

#include "core/base/base.h"

#define VARINT_MAX_BYTES 10

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

static inline void buffer_release(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static inline void buffer_clear(struct buffer *buffer) {
    buffer->size = 0;
    buffer->failed = false;
}

static inline int buffer_status(const struct buffer *buffer) {
    return buffer->failed ? -ENOMEM : 0;
}

// Room for SIZE more bytes at the end, not yet counted in buffer->size. NULL on failure.
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t size) {
    if (buffer->failed || size >= SIZE_MAX - buffer->size ||
        ARRAY_RESERVE(buffer->data, buffer->capacity, buffer->size + size + 1) < 0) {
        buffer->failed = true;
        return NULL;
    }
    return buffer->data + buffer->size;
}

static inline void buffer_put(struct buffer *buffer, const void *data, size_t size) {
    uint8_t *end = buffer_reserve(buffer, size);
    if (end && size > 0) {
        memcpy(end, data, size);
        buffer->size += size;
    }
}

// Puts the text with its NUL.
static inline void buffer_put_string(struct buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text) + 1);
}

// Unsigned LEB128.
static inline void buffer_put_varint(struct buffer *buffer, uint64_t value) {
    uint8_t *end = buffer_reserve(buffer, VARINT_MAX_BYTES);
    if (!end)
        return;
    for (; value >= 0x80; value >>= 7)
        *end++ = (uint8_t)(value | 0x80);
    *end++ = (uint8_t)value;
    buffer->size = (size_t)(end - buffer->data);
}

// Appends text, and keeps a NUL after it that buffer->size does not count.
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2, 3);

// Appends all that can be read from FD, NUL-ended likewise. -EFBIG past LIMIT_BYTES.
int buffer_read_fd(struct buffer *buffer, int fd, size_t limit_bytes);

// Replaces the contents with the file's.
int buffer_read_file(struct buffer *buffer, int directory_fd, const char *path, size_t limit_bytes);
