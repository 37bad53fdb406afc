#include "client/view/commands/call_tree.h"

#include "client/view/cli/grid.h"
#include "client/view/cli/output.h"
#include "client/view/query/tree.h"

#define MAX_INDENT 60

struct seen_stack {
    uint32_t process; // As a frame.
    uint32_t stack;
    struct stack_sums sums;
};

struct call_tree {
    const struct request *request;
    struct catalog catalog;
    struct tree tree;
    bool callers;
    double min_share;
};

static bool is_asked_for(const struct call_tree *calls, uint32_t frame, struct buffer *text) {
    const struct filter *filter = &calls->request->filter;
    return filter_has_name(filter, FILTER_SYMBOL,
                           name_or_unknown(catalog_frame(&calls->catalog, frame).name)) ||
           filter_has_name(filter, FILTER_SYMBOL, catalog_label(&calls->catalog, frame, text));
}

// A run of unknown frames in one module tells no more than one does. Returns the new depth.
static uint32_t fold_unknown(const struct catalog *catalog, uint32_t *frames, uint32_t depth) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < depth; i++)
        if (kept == 0 || frames[i] != frames[kept - 1] || *catalog_frame(catalog, frames[i]).name)
            frames[kept++] = frames[i];
    return kept;
}

// With --symbol a tree starts at that function's outermost call, so recursion counts once.
static void add_stacks(struct call_tree *calls, const struct table *stacks) {
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(freep) bool *starts = NEW_ARRAY(bool, calls->catalog.frames.count);
    for (uint32_t i = 0;
         i < calls->catalog.frames.count && calls->request->filter.names[FILTER_SYMBOL].count; i++)
        starts[i] = is_asked_for(calls, i, &text);
    EACH_ROW (struct seen_stack, seen, stacks) {
        uint32_t frames[CHUNK_MAX_DEPTH + 1];
        uint32_t top = stack_frames(catalog_stacks(&calls->catalog), seen->stack, frames);
        top = fold_unknown(&calls->catalog, frames, top);
        uint32_t start = calls->callers ? 0 : top;
        frames[top] = seen->process;
        for (uint32_t i = 0; i < top; i++)
            start = starts[frames[i]] ? i : start;
        tree_add(&calls->tree, frames, start, calls->callers ? top : 0, seen->sums);
    }
    tree_link(&calls->tree);
}

static void read_stacks(struct call_tree *calls, struct request *request) {
    struct catalog *catalog = &calls->catalog;
    CLEANUP(table_release) struct table stacks = TABLE_KEYED(struct seen_stack, sums);
    EACH_SLICE (slice, &request->query, &request->filter)
        EACH_SAMPLE (sample, slice) {
            uint32_t name = thread_process(slice_thread(slice, sample->thread));
            struct catalog_frame process = {.name = catalog_add_string(catalog, slice, name)};
            struct seen_stack key = {must(table_intern(&catalog->frames, &process)),
                                     catalog_add_stack(catalog, slice, sample->stack)};
            struct seen_stack *seen = table_upsert(&stacks, &key);
            seen->sums.weight += slice_weight(slice, sample);
            seen->sums.samples++;
        }
    add_stacks(calls, &stacks);
}

static double share(const struct call_tree *calls, uint64_t weight) {
    return ratio(weight, tree_node(&calls->tree, 0)->total);
}

// Siblings go from heavy to light, so the first that is too light ends them.
static uint32_t if_shown(const struct call_tree *calls, uint32_t node) {
    return node && share(calls, tree_node(&calls->tree, node)->total) >= calls->min_share ? node
                                                                                          : 0;
}

static void print_children_json(const struct call_tree *calls, uint32_t parent,
                                struct buffer *out) {
    CLEANUP(buffer_release) struct buffer text = {0};
    const struct tree_node *node = tree_node(&calls->tree, parent);
    buffer_printf(out, "\"samples\":%" PRIu64 ",\"total_share\":%.4f,", node->samples,
                  share(calls, node->total));
    if (!calls->callers)
        buffer_printf(out, "\"self_share\":%.4f,", share(calls, node->self));
    buffer_put_text(out, "\"children\":[");
    for (uint32_t child = if_shown(calls, node->first_child); child;) {
        buffer_put_text(out, "{\"symbol\":");
        buffer_put_json(
            out, catalog_label(&calls->catalog, tree_node(&calls->tree, child)->frame, &text));
        buffer_put_text(out, ",");
        print_children_json(calls, child, out);
        child = if_shown(calls, tree_node(&calls->tree, child)->next_sibling);
        buffer_put_text(out, child ? "}," : "}");
    }
    buffer_put_text(out, "]");
    print_buffer(out);
}

// An only child stays in its parent's column, so that deep stacks don't run off the screen.
static void print_children(const struct call_tree *calls, uint32_t parent, struct buffer *margin) {
    CLEANUP(buffer_release) struct buffer text = {0};
    const struct tree_node *above = tree_node(&calls->tree, parent);
    uint32_t first = if_shown(calls, above->first_child);
    bool forks =
        parent != 0 && first && if_shown(calls, tree_node(&calls->tree, first)->next_sibling);
    size_t length = margin->size;
    for (uint32_t child = first, next; child; child = next) {
        const struct tree_node *node = tree_node(&calls->tree, child);
        next = if_shown(calls, node->next_sibling);
        margin->size = length;
        print("%5.1f%% ", 100 * share(calls, node->total));
        if (!calls->callers)
            print(node->self > 0 ? "%5.1f%% " : "       ", 100 * share(calls, node->self));
        print_styled(STYLE_DIM, " %s%s", buffer_text(margin), !forks ? "" : next ? "|- " : "`- ");
        print_styled(parent == 0 ? STYLE_HEADING : STYLE_PLAIN, "%s\n",
                     catalog_label(&calls->catalog, node->frame, &text));
        if (length < MAX_INDENT)
            buffer_put_text(margin, parent == 0 ? "  " : !forks ? "" : next ? "|  " : "   ");
        print_children(calls, child, margin);
    }
}

void call_tree_print(struct request *request, bool callers, double min_share) {
    struct call_tree calls = {request, catalog_make(DETAIL_NAME | DETAIL_UNKNOWN_MODULE),
                              tree_make(), callers, min_share};
    CLEANUP(buffer_release) struct buffer text = {0};
    read_stacks(&calls, request);
    const struct tree_node *root = tree_node(&calls.tree, 0);
    if (root->samples == 0)
        request_warn_empty(request);
    output_begin();
    if (request->options->json) {
        buffer_put_text(&text, "{");
        print_children_json(&calls, 0, &text);
        puts("}");
    } else if (root->samples > 0) {
        print_styled(
            STYLE_DIM,
            " TOTAL %s Each line %s the one above. 100%% is %s, in %" PRIu64 " sample%s.\n",
            callers ? "" : "  SELF ", callers ? "calls" : "is called by",
            request_weight(request, root->total).text, root->samples, plural(root->samples));
        print_children(&calls, 0, &text);
    }
    catalog_release(&calls.catalog);
    tree_release(&calls.tree);
}
