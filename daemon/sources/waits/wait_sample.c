#include "daemon/sources/waits/wait_sample.h"

struct probe_wait wait_of_sample(const struct arena *arena, const struct queued_sample *sample) {
    struct probe_wait wait = {.start_ns = sample->time_ns};
    memcpy(&wait, arena->data + queued_raw(sample), MIN(sizeof wait, sample->raw_bytes));
    return wait;
}

static uint16_t count_scheduler_frames(const struct batch *batch,
                                       const struct queued_sample *sample) {
    const uint64_t *chain = queued_kernel_chain(batch->writers.arena, sample);
    for (uint16_t count = sample->kernel_depth; count > 0; count--) {
        // The first is no return address, and a kprobe's is the very start of its function.
        uint64_t address = count == 1 ? chain[0] + 1 : chain[count - 1];
        if (kernel_chain_passes(batch->replay->kernel, LANDMARK_SCHEDULER, &address, 1))
            return count;
    }
    return 0;
}

struct sample_details wait_details(const struct batch *batch, const struct queued_sample *sample,
                                   struct probe_wait wait) {
    return (struct sample_details){.value = sample->time_ns - MIN(wait.start_ns, sample->time_ns),
                                   .flags = wait.flags,
                                   .peer_pid = wait.waker_pid,
                                   .peer_tid = wait.waker_tid,
                                   .hidden_kernel_frames = count_scheduler_frames(batch, sample)};
}
