// The samples of all streams and files in time order. Each stream keeps its stored order, which is
// all the order that an untimed one has.
#pragma once

#include "client/view/query/query.h"

struct merge {
    struct query *query;
    const struct filter *filter;
    struct table heap;   // Of struct lane, the earliest first.
    uint32_t next_piece; // The first that no lane has yet.
    uint32_t pieces_read;
    bool by_host; // Too many chunks overlap to hold them all, so hosts take turns.
    bool started;
    struct slice *slice; // That of the last sample returned.
};

struct merge merge_start(struct query *query, const struct filter *filter);
// NULL at the end.
const struct chunk_sample *merge_next(struct merge *merge);
void merge_release(struct merge *merge);
