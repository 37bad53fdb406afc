// A wait that is still going on is recorded again by each snapshot, and once more when it ends.
// Only its last record counts: the others are repeats.
#pragma once

#include "client/view/query/query.h"

struct repeat {
    uint32_t piece;
    uint32_t sample;
};

// The first call for a host reads all of that host's waits.
bool repeats_has(struct query *query, const struct piece *piece, uint32_t sample);
