// Address ranges that don't overlap: a new one replaces whatever lay under it. That is how both
// executable mappings and JIT maps evolve, since neither ever reports a removal.
#pragma once

#include "core/base/base.h"

struct range {
    uint64_t start;
    uint64_t end;
    uint64_t offset; // Of `start` in whatever is mapped. It follows when the range is cut.
    uint64_t owner;  // The user's own number or pointer.
};

// Owners of executable mappings: one of these, or a file.
enum {
    OWNER_UNKNOWN,
    OWNER_ANONYMOUS,
    OWNER_REMAPPED, // Anonymous memory over a file's code: a copy of it, and so not a JIT's.
    OWNER_FIRST_FILE,
};

struct ranges {
    void *tree;
    size_t count;
    // If set, told of each range that an owner gains (1) or loses (-1).
    void (*count_owner)(uint64_t owner, int change);
};

void ranges_release(struct ranges *ranges);

// On -ENOMEM, what lay under RANGE is gone all the same: unknown beats stale.
int ranges_insert(struct ranges *ranges, struct range range);

// Some range that overlaps START..END, or NULL. Valid until the next change.
const struct range *ranges_find_overlap(const struct ranges *ranges, uint64_t start, uint64_t end);

static inline const struct range *ranges_find(const struct ranges *ranges, uint64_t address) {
    return ranges_find_overlap(ranges, address, address + 1);
}

// In address order.
void ranges_visit(const struct ranges *ranges, void (*visit)(void *context, const struct range *),
                  void *context);
