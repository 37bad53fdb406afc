// A slice's stacks in the form that totals need: each as a chain of the distinct catalog frames in
// it, so that a recursive function counts once and deep recursion costs nothing.
#pragma once

#include "client/view/query/catalog.h"

struct path_link {
    uint32_t frame; // Of the catalog.
    uint32_t next;  // The link of the next distinct caller, or 0.
};

struct paths {
    struct table links;   // For each stack of the slice.
    struct table firsts;  // For each stack, its chain's first link: itself, unless it recurs.
    struct table on_path; // For each catalog frame, scratch.
    struct table order;   // Sample numbers, as paths_group leaves them.
};

struct paths paths_make(void);
void paths_release(struct paths *paths);
void paths_build(struct paths *paths, struct catalog *catalog, const struct slice *slice);

// Orders the numbers below COUNT by their entry in GROUPS, keeping their order within a group.
// Each entry is below GROUP_COUNT.
const uint32_t *paths_group(struct paths *paths, const uint32_t *groups, uint32_t count,
                            uint32_t group_count);

static inline uint32_t paths_leaf(const struct paths *paths, uint32_t stack) {
    return ((const struct path_link *)paths->links.rows)[stack].frame;
}

// The sample numbered ORDER[0], of LEFT that remain. Samples and their stacks are scattered over
// more memory than a core's cache, so it also starts to fetch those of the next few.
static inline const struct chunk_sample *paths_sample(const struct paths *paths,
                                                      const struct slice *slice,
                                                      const uint32_t *order, uint32_t left) {
    const struct chunk_sample *samples = chunk_samples(slice->chunk);
    if (left > 8) {
        __builtin_prefetch(&samples[order[8]]);
        __builtin_prefetch(&samples[order[8]].stack);
    }
    if (left > 4 && paths->links.count > 0) {
        uint32_t stack = samples[order[4]].stack;
        __builtin_prefetch(table_row(&paths->firsts, stack));
        __builtin_prefetch(table_row(&paths->links, stack));
        __builtin_prefetch(table_row(&paths->links, stack - MIN(stack, 8)));
    }
    return &samples[order[0]];
}

#define EACH_LINK(link, paths, stack)                                                              \
    for (const struct path_link *links_ = (paths)->links.rows,                                     \
                                *(link) = &links_[((uint32_t *)(paths)->firsts.rows)[stack]];      \
         (link) != links_; (link) = &links_[(link)->next])
