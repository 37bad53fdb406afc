// What else was going on around one sample.
#pragma once

#include "client/view/query/query.h"

#define CONTEXT_WINDOW_NS (50 * NS_PER_MS)

enum context_scope {
    CONTEXT_THREAD,
    CONTEXT_CPU,
    CONTEXT_MACHINE,
    CONTEXT_SCOPES,
};

// Enough to find a sample again.
struct anchor {
    int64_t time_ns;
    const char *host;
    uint32_t cpu;
    uint32_t tid;
};

const char *context_scope_name(enum context_scope scope);
struct anchor anchor_of(const struct slice *slice, const struct chunk_sample *sample);
// The timed sample that passes the filter and is nearest to TIME_NS. False if there is none.
bool anchor_find(struct query *query, const struct filter *filter, int64_t time_ns,
                 struct anchor *anchor);
// A filter for every sampled event within WINDOW_NS of the anchor.
struct filter context_filter(struct anchor anchor, enum context_scope scope, uint64_t window_ns);
