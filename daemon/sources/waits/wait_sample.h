// What a wait's sample holds beyond an ordinary one. For the pipeline's thread.
#pragma once

#include "daemon/recorder/pipeline/batch.h"
#include "daemon/sources/waits/bpf/shared.h"

// Of a wait that has ended.
struct probe_wait wait_of_sample(const struct arena *arena, const struct queued_sample *sample);

// The duration, flags and waker, and which frames only took the sample.
struct sample_details wait_details(const struct batch *batch, const struct queued_sample *sample,
                                   struct probe_wait wait);
