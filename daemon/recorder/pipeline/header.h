// A snapshot's header, as far as the recorder knows it: the host, and what was recorded when.
// For the pipeline's thread.
#pragma once

#include "daemon/recorder/harvest/feed_set.h"
#include "daemon/recorder/pipeline/chunk_writer.h"

struct header_facts {
    const struct history *history;
    const struct source_list *sources;
    const struct chunk_writer *writers; // One for each feed that is being recorded.
    size_t writer_count;
    uint64_t since_ns;
    uint64_t end_ns;
    uint64_t pause_ns;
};

// NULL if memory runs out.
json_object *header_describe(const struct header_facts *facts);
