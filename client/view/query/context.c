#include "client/view/query/context.h"

const char *context_scope_name(enum context_scope scope) {
    static const char *const names[CONTEXT_SCOPES] = {"thread", "cpu", "machine"};
    return names[scope];
}

struct anchor anchor_of(const struct slice *slice, const struct chunk_sample *sample) {
    return (struct anchor){(int64_t)sample->time_ns, slice->host, sample->cpu,
                           slice_thread(slice, sample->thread)->tid};
}

static struct span span_around(int64_t time_ns, int64_t reach_ns) {
    return (struct span){time_clamp(time_ns - reach_ns), time_clamp(time_ns + reach_ns) + 1};
}

bool anchor_find(struct query *query, const struct filter *filter, int64_t time_ns,
                 struct anchor *anchor) {
    // Nearly always it is within a second, and then most chunks need no reading.
    const int64_t reaches_ns[] = {NS_PER_SEC, TIME_MAX_NS};
    int64_t nearest_ns = INT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(reaches_ns) && nearest_ns == INT64_MAX; i++) {
        struct filter near = *filter;
        near.span = span_intersect(filter->span, span_around(time_ns, reaches_ns[i]));
        EACH_SLICE (slice, query, &near)
            EACH_SAMPLE (sample, slice) {
                int64_t distance_ns = llabs((int64_t)sample->time_ns - time_ns);
                if (distance_ns < nearest_ns && !slice->chunk->stream.untimed) {
                    nearest_ns = distance_ns;
                    *anchor = anchor_of(slice, sample);
                }
            }
    }
    return nearest_ns != INT64_MAX;
}

struct filter context_filter(struct anchor anchor, enum context_scope scope, uint64_t window_ns) {
    struct filter filter = {.span = span_around(anchor.time_ns, duration_clamp(window_ns)),
                            .kinds = KINDS_SAMPLED};
    filter_set_name(&filter, FILTER_HOST, anchor.host);
    if (scope == CONTEXT_THREAD)
        filter_set_number(&filter, FILTER_TID, anchor.tid);
    if (scope == CONTEXT_CPU)
        filter_set_number(&filter, FILTER_CPU, anchor.cpu);
    return filter;
}
