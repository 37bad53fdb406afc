#include "daemon/sources/waits/blocked_store.h"

#include "arch/arch.h"
#include "daemon/sources/waits/wait_sample.h"

#define PIECE_BYTES (4 * MIB)

struct wait_id {
    uint64_t tid;
    uint64_t start_ns;
};

struct storing {
    struct blocked_threads *threads;
    struct batch *batch;
    struct chunk_writer writer;
    struct table ended; // struct wait_id
    struct arena_writer arena;
    struct table full_blocks;
    struct queued_sample *samples; // Room for all, since the batch points to them.
    size_t sample_count;
};

static void list_ended(struct storing *storing, const struct feed *feed,
                       const struct round *round) {
    for (uint32_t i = 0; i < round->samples.count; i++) {
        const struct queued_sample *sample = &round_samples(round)[i];
        if (sample->feed != feed->number)
            continue;
        struct wait_id id = {.tid = sample->tid,
                             .start_ns = wait_of_sample(round->arena, sample).start_ns};
        (void)table_intern(&storing->ended, &id);
    }
}

static void flush(struct storing *storing) {
    batch_flush(storing->batch);
    arena_writer_finish(&storing->arena, &storing->full_blocks);
    arena_give_back_all(storing->arena.arena, &storing->full_blocks);
}

// Gives the record the registers as perf would have sampled them, in SLOTS.
static void add_registers(struct record_sample *record, const uint64_t *saved,
                          uint64_t slots[ARCH_MAX_SLOTS]) {
    const struct arch *arch = arch_host();
    const struct arch_saved_registers *layout = &arch->saved;
    for (size_t slot = 0; slot < arch->perf_slots.count; slot++)
        slots[slot] = saved[layout->has_own_order ? layout->word_of_slot[slot] : slot];
    bool is_compat =
        layout->compat_mode != 0 && (uint16_t)saved[layout->mode] == layout->compat_mode;
    record->abi = is_compat ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
    record->registers = slots;
    record->user_chain = &saved[layout->pc];
    record->user_depth = 1;
}

static void add_thread(struct storing *storing, const struct probe_details *details,
                       const uint8_t *stack, size_t stack_bytes) {
    const struct probe_blocked *blocked = &details->blocked;
    struct wait_id id = {.tid = blocked->tid, .start_ns = blocked->start_ns};
    if (table_find(&storing->ended, &id) >= 0)
        return;
    uint64_t slots[ARCH_MAX_SLOTS];
    struct record_sample record = {
        .pid = blocked->pid,
        .tid = blocked->tid,
        .time_ns = storing->threads->time_ns,
        .kernel_chain = details->chain,
        .kernel_depth = (size_t)MAX(details->chain_bytes, 0) / sizeof(uint64_t),
        .stack = stack,
        .stack_bytes = stack_bytes,
    };
    if (details->has_registers)
        add_registers(&record, details->registers, slots);
    struct queued_sample *sample = &storing->samples[storing->sample_count++];
    if (queued_sample_copy(&storing->arena, &storing->full_blocks, &record,
                           arch_host()->perf_slots.count, sample) < 0) {
        storing->writer.unstored++;
        return;
    }
    sample->cpu = (uint16_t)blocked->cpu;
    struct probe_wait wait = {.start_ns = blocked->start_ns,
                              .flags = blocked->flags | WAIT_ONGOING};
    batch_add(storing->batch, &storing->writer, sample, wait_details(storing->batch, sample, wait));
    if (storing->full_blocks.count >= PIECE_BYTES / ARENA_BLOCK_BYTES)
        flush(storing);
}

// Adds the threads that the reading has got to, and drops it. Returns their number, or -ETIME.
static int add_read_threads(struct storing *storing, const struct probe_details *details,
                            struct stack_reading *reading) {
    struct tracking *tracking = storing->threads->tracking;
    int count = -ETIME;
    if (opener_wait(tracking->opener, &reading->job, tracking_job_deadline_ns(tracking))) {
        count = (int)reading->read_count;
        for (size_t i = 0, offset = 0; i < reading->read_count; i++) {
            size_t bytes = reading->threads[i].bytes;
            add_thread(storing, &details[i], bytes > 0 ? reading->stacks.data + offset : NULL,
                       bytes);
            offset += bytes;
        }
    }
    opener_drop(tracking->opener, &reading->job);
    return count;
}

// A thread whose stack can't be read keeps its kernel stack and its innermost user frame.
static void add_process(struct storing *storing, struct blocked_process *process) {
    const struct blocked_threads *threads = storing->threads;
    struct stack_request rest = {.threads = blocked_details(threads) + process->first,
                                 .count = process->count,
                                 .stack_bytes = threads->stack_bytes,
                                 .total_bytes = PIECE_BYTES};
    struct stack_reading *reading = TAKE(process->reading);
    for (bool is_first = true; reading; is_first = false) {
        int count = add_read_threads(storing, rest.threads, TAKE(reading));
        if (count < 0 || (count == 0 && !is_first))
            break;
        rest.threads += count;
        rest.count -= (size_t)count;
        if (rest.count > 0)
            reading = stack_reading_start(threads->tracking, threads->probe, rest);
    }
    for (size_t i = 0; i < rest.count; i++)
        add_thread(storing, &rest.threads[i], NULL, 0);
}

int blocked_store(struct blocked_threads *threads, const struct feed *feed,
                  const struct round *round, struct batch *batch, struct history *annex) {
    size_t count = threads->details.size / sizeof(struct probe_details);
    CLEANUP(freep) struct queued_sample *samples = calloc(count + 1, sizeof *samples);
    if (!samples)
        return -ENOMEM;
    struct storing storing = {.threads = threads,
                              .batch = batch,
                              .ended = TABLE_OF(struct wait_id),
                              .arena = arena_writer_for(round->arena),
                              .full_blocks = TABLE_OF(int),
                              .samples = samples};
    chunk_writer_open(&storing.writer, &batch->writers, feed, annex);
    list_ended(&storing, feed, round);
    for (uint32_t row = 0; row < threads->processes.count; row++)
        add_process(&storing, table_row(&threads->processes, row));
    flush(&storing);
    table_release(&storing.ended);
    chunk_writer_release(&storing.writer);
    struct history_note left_out = {.kind = NOTE_LOSS,
                                    .time_ns = threads->time_ns,
                                    .value = (int64_t)(threads->left_out + storing.writer.unstored),
                                    .key = feed->event.name,
                                    .text = "still waiting, like others that were kept"};
    return left_out.value > 0 ? history_add_note(annex, left_out) : 0;
}
