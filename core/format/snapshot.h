// A snapshot's bytes as a header and a list of intact chunk blocks, and the reverse.
#pragma once

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/format/block.h"

#define SNAPSHOT_SUFFIX ".profsnap"
#define SNAPSHOT_MAX_HEADER_BYTES (8 * MIB)

struct snapshot {
    json_object *header;  // NULL if it was damaged. Its members are strangers' data too.
    struct block *chunks; // In file order: notes first, then each stream's from oldest to newest.
    size_t chunk_count;
    size_t capacity;
    size_t missing_chunks; // That the header promises and the file lacks.
    size_t damaged_bytes;
    bool intact;
};

// Indexes DATA, which must outlive the result. Succeeds if anything in it can be read: see
// `intact`. Refuses other files, newer formats and files past the limits, with a message.
int snapshot_open(const void *data, size_t size, struct snapshot *snapshot, struct error *error);
void snapshot_release(struct snapshot *snapshot);

// Says what is wrong with a snapshot that is not intact.
void snapshot_describe_damage(const struct snapshot *snapshot, struct error *error);

// Appends the header block for the chunk blocks in CHUNKS, which are to follow it in the file.
// Adds "blocks", "digest" and "samples" to HEADER.
int snapshot_put_header(struct buffer *out, json_object *header, const void *chunks, size_t size);
