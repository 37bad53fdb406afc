// Gives the strings, frames, stacks and threads of many slices one numbering, so that they can be
// counted together. It fills the slice's memos, so a slice serves one catalog. Row 0 means "none".
#pragma once

#include "client/view/query/slice.h"

// What tells two frames apart. What is not asked for is left out of them.
enum detail {
    DETAIL_NAME = 1 << 0,
    DETAIL_MODULE = 1 << 1,         // By its base name, which holds across hosts and releases.
    DETAIL_UNKNOWN_MODULE = 1 << 2, // The module of a frame without a name.
    DETAIL_UNKNOWN_OFFSET = 1 << 3, // And its offset.
    DETAIL_LINE = 1 << 4,
    DETAIL_ADDRESS = 1 << 5, // Every offset, and each module's path and build id.
    DETAIL_FUNCTION = DETAIL_NAME | DETAIL_MODULE,
};

struct catalog_frame {
    uint64_t offset;
    uint32_t module;
    uint32_t name;
    uint32_t file;
    uint32_t line;
};

struct catalog_thread {
    struct chunk_thread who;
    uint32_t host;
};

struct catalog {
    unsigned detail;
    struct strings strings;
    struct table modules; // struct chunk_module
    struct table frames;  // struct catalog_frame
    struct table stacks;  // struct chunk_stack. A parent has a lower number.
    struct table threads; // struct catalog_thread
};

struct catalog catalog_make(unsigned detail);
void catalog_release(struct catalog *catalog);

// From a slice's row number to the catalog's.
uint32_t catalog_add_string(struct catalog *catalog, const struct slice *slice, uint32_t string);
uint32_t catalog_add_frame(struct catalog *catalog, const struct slice *slice, uint32_t frame);
uint32_t catalog_add_stack(struct catalog *catalog, const struct slice *slice, uint32_t stack);
uint32_t catalog_add_thread(struct catalog *catalog, const struct slice *slice, uint32_t thread);

static inline uint32_t catalog_add_text(struct catalog *catalog, const char *text) {
    return must(strings_intern(&catalog->strings, text));
}

static inline const char *catalog_string(const struct catalog *catalog, uint32_t string) {
    return strings_get(&catalog->strings, string);
}

static inline const struct catalog_thread *catalog_thread(const struct catalog *catalog,
                                                          uint32_t thread) {
    return table_row(&catalog->threads, thread);
}

static inline const struct chunk_stack *catalog_stacks(const struct catalog *catalog) {
    return catalog->stacks.rows;
}

struct frame_view catalog_frame(const struct catalog *catalog, uint32_t frame);
// The frame's label for people, in OUT, which it replaces.
const char *catalog_label(const struct catalog *catalog, uint32_t frame, struct buffer *out);
// A stack's names as a JSON array, outermost first.
json_object *catalog_stack_json(const struct catalog *catalog, uint32_t stack);
