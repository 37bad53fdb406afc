// What the libFuzzer targets share.
#pragma once

#include "core/base/cursor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A promise of the code under test. A broken one counts as a crash.
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition);                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

// An aligned copy of the exact size, so that ASan sees a read past either end.
static inline void *fuzz_copy(const void *data, size_t size) {
    void *copy = malloc(size ?: 1);
    REQUIRE(copy);
    return memcpy(copy, data, size);
}

static inline uint8_t fuzz_byte(struct cursor *input) {
    uint8_t byte;
    cursor_copy(input, &byte, 1);
    return byte;
}

// Lets ASan check bytes that a parser points to.
static inline void fuzz_touch(const void *data, size_t size) {
    if (size > 0)
        free(fuzz_copy(data, size));
}
