// The one way from files to samples, under every view. A scan hands out slices in the order that
// is cheapest, two in memory at a time; query/merge.h hands out samples in time order.
#pragma once

#include "client/view/query/filter.h"

#include <pthread.h>

// Adds to a slice's frames what the files do not hold, before its stacks are filtered. THINNED says
// that the slice has lost samples, so that some of its frames are no longer used.
struct frame_namer {
    void (*apply)(void *context, struct slice *slice, bool thinned);
    void *context;
};

struct query {
    struct archive archive;
    struct frame_namer namer;
    struct table repeats; // See query/repeats.h.
    struct table streams; // Those that have been decoded, for query_stream_of.
    struct {
        const struct source *source; // Only one file's are held.
        struct table ids;
        struct strings texts;
    } late_names;
};

// Exits if no file can be read.
void query_open(struct query *query, char *const *paths, size_t count, struct frame_namer namer);
void query_release(struct query *query);

// Settles which streams FILTER takes. Without --event: every sampled event, or with ONE_EVENT the
// CPU clock, or else the first event that there is. CHOSEN receives the first stream that it
// takes. Exits if --event names none that the files hold.
void query_choose_events(struct query *query, struct filter *filter, bool one_event,
                         struct chunk_stream *chosen);

// The part of the files' span that the filter asks for.
struct span query_window(const struct query *query, const struct filter *filter);

// The stream that an extent of SOURCE is part of. This decodes a chunk, unless one of that stream
// has been. False if it can't be read.
bool query_stream_of(struct query *query, const struct source *source,
                     const struct chunk_extent *extent, struct chunk_stream *stream);
// An event that a header lists, in the form of a stream.
struct chunk_stream query_listed_stream(const struct source *source,
                                        const struct header_extent *extent);

// Whether the piece can hold a wanted sample, as far as its envelope tells.
bool query_wants(const struct query *query, const struct filter *filter, const struct piece *piece);
// Makes a slice of one whose chunk has just been decoded from PIECE. False if it has no wanted
// sample.
bool query_prepare(struct query *query, const struct filter *filter, const struct piece *piece,
                   struct slice *slice);

struct scan {
    struct query *query;
    const struct filter *filter;
    struct slice slice;
    uint32_t next_piece;
    uint32_t end_piece;
    // If set, it may spare the scan a piece that the filter would take.
    bool (*needs)(void *context, const struct piece *piece);
    void *context;
    // While the caller works on a slice, a thread decodes the next.
    struct {
        struct piece *piece; // NULL if there is none.
        struct chunk *chunk;
        int result;
        bool threaded;
        pthread_t thread;
    } ahead;
};

struct scan scan_start(struct query *query, const struct filter *filter);
struct scan scan_start_host(struct query *query, const struct filter *filter, uint32_t host);
// Host by host, and each stream from old to new. NULL at the end. The scan must not move.
struct slice *scan_next(struct scan *scan);
void scan_release(struct scan *scan);

// Runs the next statement for each slice.
#define EACH_SLICE(each, from, wanted)                                                             \
    for (CLEANUP(scan_release) struct scan scan_ = scan_start(from, wanted); scan_.query;          \
         scan_.query = NULL)                                                                       \
        for (struct slice * (each); ((each) = scan_next(&scan_));)
