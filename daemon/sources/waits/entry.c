#include "daemon/sources/waits/entry.h"

struct probe_wait wait_of_sample(const struct arena *arena, const struct queued_sample *sample) {
    struct probe_wait wait = {.start_ns = sample->time_ns};
    memcpy(&wait, arena->data + queued_raw(sample), MIN(sizeof wait, sample->raw_bytes));
    wait.start_ns = MIN(wait.start_ns, sample->time_ns);
    return wait;
}

static uint16_t count_scheduler_frames(const struct batch *batch,
                                       const struct queued_sample *sample) {
    const uint64_t *chain = batch_words(batch, sample->offset);
    for (uint16_t count = sample->kernel_depth; count > 0; count--) {
        // The first is no return address, and a kprobe's is the very start of its function.
        uint64_t address = chain[count - 1] + (count == 1);
        if (kernel_chain_passes(batch->replay->kernel, LANDMARK_SCHEDULER, &address, 1))
            return count;
    }
    return 0;
}

static uint32_t store_waker(struct batch *batch, const struct queued_sample *sample,
                            struct probe_wait wait) {
    if (wait.waker_pid == 0 || wait.waker_tid == 0)
        return 0;
    const struct queued_sample waker = {
        .source = sample->source, .pid = wait.waker_pid, .tid = wait.waker_tid};
    int row = batch_store_thread(
        &waker, replay_find_thread(batch->replay, waker.pid, waker.tid, sample->time_ns));
    return (uint32_t)MAX(row, 0);
}

void wait_complete_entry(struct batch *batch, struct batch_entry *entry) {
    const struct queued_sample *sample = entry->sample;
    struct probe_wait wait = wait_of_sample(batch->arena, sample);
    entry->value = sample->time_ns - wait.start_ns;
    entry->flags = wait.flags;
    entry->hidden_kernel_frames = count_scheduler_frames(batch, sample);
    entry->peer_row = store_waker(batch, sample, wait);
}
