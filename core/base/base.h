// Small helpers that every file uses: cleanup attributes, units and growable arrays.
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define UNUSED __attribute__((unused))
#define PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

// The structure of TYPE whose MEMBER is at POINTER.
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

// Defines NAMEp, for CLEANUP, from a NAME that takes a TYPE pointer.
#define DEFINE_CLEANUP(type, name)                                                                 \
    static inline void name##p(type **pointer) { /* NOLINT(bugprone-macro-parentheses) */          \
        if (*pointer)                                                                              \
            (void)name(*pointer);                                                                  \
    }

// Moves a pointer out of a variable that has a CLEANUP.
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

static inline void freep(void *pointer) {
    free(*(void **)pointer);
}

static inline void closep(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

DEFINE_CLEANUP(FILE, fclose)

static inline int take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

// -errno, and never a value that reads as success.
static inline int last_error(void) {
    int code = -errno;
    return code < 0 ? code : -EIO;
}

static inline uint64_t timespec_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

// What follows the prefix, or NULL.
static inline const char *after_prefix(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && streq(text + length - suffix_length, suffix);
}

// -1, 0 or 1, for qsort.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t item_bytes);

// Makes room for NEEDED items in a malloc'd array. On -ENOMEM the array is as it was.
#define ARRAY_RESERVE(array, capacity, needed)                                                     \
    ((needed) <= (capacity) ? 0 : array_grow(&(array), &(capacity), (needed), sizeof(*(array))))
