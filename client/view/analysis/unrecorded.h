// The time in a window that has no record, event by event, as it is told to people.
#pragma once

#include "client/view/query/coverage.h"

struct event_gaps {
    struct chunk_stream event;
    uint64_t recorded_ns;
    struct table gaps; // Of struct gap, without those too short to matter.
};

// Of the events that the filter takes, on all its hosts together.
struct coverage unrecorded_read_coverage(struct query *query, const struct filter *filter);
// A table of struct gap: those in WINDOW that are long enough to matter.
struct table unrecorded_gaps(const struct coverage *coverage, struct span window);

// A table of struct chunk_stream: each event that the filter takes, with or without samples.
struct table unrecorded_list_events(struct query *query, const struct filter *filter);
// A table of struct event_gaps, for the same events.
struct table unrecorded_by_event(struct query *query, const struct filter *filter);
void unrecorded_release(struct table *events);

// "not recorded", or "40% recorded" where some CPUs, hosts or samples were.
struct units_text gap_describe(const struct gap *gap);
// Adds "recorded_ns" and "unrecorded" to OBJECT.
void unrecorded_to_json(uint64_t recorded_ns, const struct table *gaps, json_object **object);
