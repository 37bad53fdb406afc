// A batch: samples that wait to be resolved together, and are then stored in their order. Each
// holds the space and the label of its moment. Flush it before a change would alter what an
// address in such a space means. The pipeline's.
#pragma once

#include "daemon/recorder/pipeline/chunk_writer.h"
#include "daemon/recorder/pipeline/resolution.h"
#include "daemon/recorder/tracking/replay.h"

struct batch {
    // Borrowed.
    struct replay *replay;
    struct resolution *resolution;
    struct history *history; // For late names.

    struct writer_context writers;
    struct labels labels;
    struct table entries;
    struct table requests; // struct resolution_request, for the entries that need the resolver.
    uint32_t stored;       // How many entries have been, during a flush.
};

void batch_init(struct batch *batch, struct replay *replay, struct resolution *resolution,
                struct history *history);
void batch_release(struct batch *batch);

// The replay must stand at the sample's time. The sample and the writer must last until the flush.
void batch_add(struct batch *batch, struct chunk_writer *writer, const struct queued_sample *sample,
               struct sample_details details);
void batch_flush(struct batch *batch);

// Stores the names that JIT maps have gained: of the processes that have ended, or of all.
void batch_fetch_late_names(struct batch *batch, bool of_all);
