// A tree of calls with a weight on each node. Node 0 is the root and stands for everything.
#pragma once

#include "client/view/query/catalog.h"

struct tree_node {
    uint32_t parent;
    uint32_t frame; // Of a catalog.
    uint64_t total;
    uint64_t self;
    uint64_t samples;
    uint32_t first_child; // These two are set by tree_link, heaviest first. 0 for none.
    uint32_t next_sibling;
};

struct tree {
    struct table nodes;
};

// What a catalog's stack was seen with.
struct stack_sums {
    uint64_t weight;
    uint64_t samples;
};

struct tree tree_make(void);
void tree_release(struct tree *tree);
// Adds the path from FRAMES[FROM] to FRAMES[TO], which may run either way.
void tree_add(struct tree *tree, const uint32_t *frames, uint32_t from, uint32_t to,
              struct stack_sums sums);
void tree_link(struct tree *tree);

static inline struct tree_node *tree_node(const struct tree *tree, uint32_t node) {
    return table_row(&tree->nodes, node);
}
