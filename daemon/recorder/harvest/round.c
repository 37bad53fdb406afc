#include "daemon/recorder/harvest/round.h"

#include "daemon/recorder/harvest/feed.h"
#include "daemon/sources/waits/blocked.h"

struct round *round_new(struct arena *arena) {
    struct round *round = malloc(sizeof *round);
    if (round)
        *round = (struct round){.arena = arena,
                                .samples = TABLE_OF(struct queued_sample),
                                .losses = TABLE_OF(struct queued_loss),
                                .full_blocks = TABLE_OF(int)};
    return round;
}

static size_t arena_bytes(const struct queued_sample *sample) {
    return queued_stack(sample) - sample->offset + roundup(sample->stack_bytes, sizeof(uint64_t));
}

void round_drop_last(struct round *round) {
    const struct queued_sample *sample = &round_samples(round)[--round->samples.count];
    sample->source->queued_bytes -= sizeof *sample + arena_bytes(sample);
}

void round_free(struct round *round) {
    if (!round)
        return;
    while (round->samples.count > 0)
        round_drop_last(round);
    for (uint32_t i = 0; i < round->full_blocks.count; i++)
        arena_give_back(round->arena, *(int *)table_row(&round->full_blocks, i));
    table_release(&round->samples);
    table_release(&round->losses);
    table_release(&round->full_blocks);
    survey_free(round->survey);
    free(round);
}

void round_finish_block(struct round *round, struct round_writer *writer) {
    if (writer->block < 0 || table_append(&round->full_blocks, &writer->block) >= 0)
        *writer = ROUND_WRITER(writer->arena);
}

static int place(struct round *round, struct round_writer *writer, struct queued_sample *sample) {
    size_t size = arena_bytes(sample);
    if (writer->block < 0 || size > ARENA_BLOCK_BYTES - writer->used_bytes) {
        round_finish_block(round, writer);
        if (writer->block >= 0 || (writer->block = arena_take(writer->arena)) < 0)
            return -ENOBUFS;
        writer->used_bytes = 0;
    }
    sample->offset = (uint64_t)writer->block * ARENA_BLOCK_BYTES + writer->used_bytes;
    writer->used_bytes += size;
    return 0;
}

static void copy_part(struct arena *arena, uint64_t offset, const void *data, size_t size) {
    if (size > 0)
        memcpy(arena->data + offset, data, size);
}

int round_add(struct round *round, struct round_writer *writer, struct source *source, uint32_t cpu,
              const struct record_sample *sample, size_t depth) {
    size_t queued_bytes = source->queued_bytes;
    // Stacks go first: without them, the last quarter of the quota holds many times more samples.
    bool drop_stack = sample->stack_bytes > 0 && queued_bytes > source->quota_bytes / 4 * 3;
    struct queued_sample queued = {
        .time_ns = sample->time_ns,
        .period = sample->period,
        .source = source,
        .pid = sample->pid,
        .tid = sample->tid,
        .depth = (uint32_t)depth,
        .cpu = (uint16_t)cpu,
        .kernel_depth = (uint16_t)sample->kernel_depth,
        .user_depth = (uint16_t)sample->user_depth,
        .raw_bytes = (uint16_t)sample->raw_bytes,
        .stack_bytes = (uint16_t)(drop_stack ? 0 : sample->stack_bytes),
        .register_count = (uint8_t)(sample->registers ? source->layout.register_count : 0),
        .abi = (uint8_t)sample->abi,
        .stack_dropped = drop_stack,
    };
    if (queued_bytes > source->quota_bytes || place(round, writer, &queued) < 0 ||
        table_append(&round->samples, &queued) < 0)
        return -ENOBUFS;
    source->queued_bytes += sizeof queued + arena_bytes(&queued);

    struct arena *arena = round->arena;
    const size_t word = sizeof(uint64_t);
    copy_part(arena, queued.offset, sample->kernel_chain, queued.kernel_depth * word);
    copy_part(arena, queued_user_chain(&queued), sample->user_chain, queued.user_depth * word);
    copy_part(arena, queued_registers(&queued), sample->registers, queued.register_count * word);
    copy_part(arena, queued_raw(&queued), sample->raw, queued.raw_bytes);
    copy_part(arena, queued_stack(&queued), sample->stack, queued.stack_bytes);
    return 0;
}

static int compare_samples(const void *left, const void *right) {
    const struct queued_sample *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->cpu, b->cpu) ?: COMPARE(b->depth, a->depth);
}

void round_sort(struct round *round) {
    if (round->samples.count > 0)
        qsort(round->samples.rows, round->samples.count, sizeof(struct queued_sample),
              compare_samples);
}
