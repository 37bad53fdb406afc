#include "client/view/query/tree.h"

struct tree tree_make(void) {
    struct tree tree = {TABLE_KEYED(struct tree_node, total)};
    must(table_extend(&tree.nodes, 1));
    return tree;
}

void tree_release(struct tree *tree) {
    table_release(&tree->nodes);
}

void tree_add(struct tree *tree, const uint32_t *frames, uint32_t from, uint32_t to,
              struct stack_sums sums) {
    uint32_t node = 0;
    tree_node(tree, 0)->total += sums.weight;
    tree_node(tree, 0)->samples += sums.samples;
    for (uint32_t at = from;; at += from < to ? 1 : -1) {
        node = must(table_intern(&tree->nodes, &(struct tree_node){node, frames[at]}));
        tree_node(tree, node)->total += sums.weight;
        tree_node(tree, node)->samples += sums.samples;
        if (at == to)
            break;
    }
    tree_node(tree, node)->self += sums.weight;
}

static int compare_nodes(const void *left, const void *right, void *tree) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(tree_node(tree, a)->total, tree_node(tree, b)->total) ?: COMPARE(b, a);
}

void tree_link(struct tree *tree) {
    uint32_t count = tree->nodes.count - 1;
    CLEANUP(freep) uint32_t *order = NEW_ARRAY(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i + 1;
    qsort_r(order, count, sizeof *order, compare_nodes, tree);
    for (uint32_t i = 0; i < count; i++) {
        struct tree_node *node = tree_node(tree, order[i]);
        node->next_sibling = tree_node(tree, node->parent)->first_child;
        tree_node(tree, node->parent)->first_child = order[i];
    }
}
