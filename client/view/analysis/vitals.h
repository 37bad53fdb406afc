// The host's vital signs that left their usual range.
#pragma once

#include "client/view/query/notes.h"

struct vital_sign {
    const char *key;
    const char *label;
    const char *unit;
    double scale;       // From a stored value to the unit.
    int64_t least_jump; // As stored. Negative where it is a fall that matters.
};

struct vital_jump {
    const struct vital_sign *sign;
    uint32_t host;
    struct span span; // The readings around the extreme that are nearer to it than to the usual.
    int64_t extreme;
    int64_t usual;
    double size; // In least jumps.
};

// NULL for a key of a later release.
const struct vital_sign *vital_sign_find(const char *key);
struct units_text vital_text(const struct vital_sign *sign, int64_t value);

// A table of struct vital_jump, the largest first, with at most one for each sign.
struct table vitals_find_jumps(struct query *query, const struct filter *filter);
