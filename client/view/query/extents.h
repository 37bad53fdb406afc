// What the files' headers and envelopes say of when each event was recorded. It is gathered while
// the files are opened, without decoding a chunk. query/stretches.h draws the conclusions.
#pragma once

#include "client/view/support.h"
#include "core/format/snapshot.h"

// A header's word that an event was recorded on a range of CPUs. An event that has no span at all
// has one of no CPUs.
struct header_extent {
    uint32_t name; // A string of the extents.
    uint32_t kind;
    bool untimed;
    uint32_t first_cpu;
    uint32_t cpu_count;
    struct span span;
};

// From the first sample to the last of some chunks of one stream, with none missing in between.
struct chunk_extent {
    struct span span;
    struct block smallest; // The cheapest chunk to decode for the event's name. Without data.
    uint64_t smallest_offset;
};

// Of one file.
struct extents {
    bool header_lists_events;
    struct table of_header;
    struct table of_chunks;
    struct strings names;
};

// DATA is the start of the file.
struct extents extents_read(const struct snapshot *snapshot, const uint8_t *data);
void extents_release(struct extents *extents);
