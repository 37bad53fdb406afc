#include "core/process/ranges.h"

#include <search.h>

static int compare(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static void count_owner(const struct ranges *ranges, const struct range *range, int change) {
    if (ranges->count_owner)
        ranges->count_owner(range->owner, change);
}

static void disown(void *ranges, const struct range *range) {
    count_owner(ranges, range, -1);
}

void ranges_release(struct ranges *ranges) {
    ranges_visit(ranges, disown, ranges);
    tdestroy(TAKE(ranges->tree), free);
    ranges->count = 0;
}

const struct range *ranges_find_overlap(const struct ranges *ranges, uint64_t start, uint64_t end) {
    struct range key = {.start = start, .end = end};
    struct range **found = start < end ? tfind(&key, &ranges->tree, compare) : NULL;
    return found ? *found : NULL;
}

static int add(struct ranges *ranges, struct range range) {
    struct range *copy = malloc(sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = range;
    if (!tsearch(copy, &ranges->tree, compare)) {
        free(copy);
        return -ENOMEM;
    }
    ranges->count++;
    count_owner(ranges, copy, 1);
    return 0;
}

static struct range tail_of(struct range range, uint64_t start) {
    range.offset += start - range.start;
    range.start = start;
    return range;
}

int ranges_insert(struct ranges *ranges, struct range range) {
    int r = 0;
    if (range.start >= range.end)
        return 0;
    for (struct range *old;
         (old = (struct range *)ranges_find_overlap(ranges, range.start, range.end));) {
        if (old->start < range.start) {
            struct range whole = *old;
            old->end = range.start;
            if (whole.end > range.end)
                r = add(ranges, tail_of(whole, range.end));
        } else if (old->end > range.end) {
            *old = tail_of(*old, range.end);
        } else {
            tdelete(old, &ranges->tree, compare);
            ranges->count--;
            disown(ranges, old);
            free(old);
        }
    }
    return add(ranges, range) ?: r;
}

struct visitor {
    void (*visit)(void *context, const struct range *range);
    void *context;
};

static void visit_node(const void *node, VISIT when, void *context) {
    const struct visitor *visitor = context;
    if (when == postorder || when == leaf)
        visitor->visit(visitor->context, *(const struct range *const *)node);
}

void ranges_visit(const struct ranges *ranges, void (*visit)(void *context, const struct range *),
                  void *context) {
    twalk_r(ranges->tree, visit_node, &(struct visitor){.visit = visit, .context = context});
}
