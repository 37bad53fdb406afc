// What a wait's sample holds beyond an ordinary one. For the pipeline's thread.
#pragma once

#include "daemon/recorder/pipeline/batch.h"
#include "daemon/sources/waits/bpf/shared.h"

struct probe_wait wait_of_sample(const struct arena *arena, const struct queued_sample *sample);

// Fills in the duration, flags and waker, and hides the frames that took the sample.
void wait_complete_entry(struct batch *batch, struct batch_entry *entry);
