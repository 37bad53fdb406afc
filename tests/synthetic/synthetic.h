// Snapshots that no daemon recorded, for testing and timing their readers.
#pragma once

#include "core/format/snapshot.h"

struct model {
    uint64_t samples;
    uint64_t cpus;
    uint64_t frequency;
    uint64_t seed;
    const char *host;
    bool hog; // One more process has a CPU to itself for the middle tenth of the time.
};

// Each appends chunk blocks to BLOCKS and returns the header.
json_object *model_generate(const struct model *model, struct buffer *blocks);
json_object *script_generate(json_object *script, struct buffer *blocks);

// Exits on a negative errno.
static inline uint32_t check(int result) {
    if (result < 0) {
        fprintf(stderr, "synthesize: %s\n", strerror(-result));
        exit(EXIT_FAILURE);
    }
    return (uint32_t)result;
}

// Appends the chunk, compacted as the daemon does it, and empties it for the stream's next samples.
void seal(struct chunk *chunk, struct buffer *blocks);
