#include "daemon/recorder/harvest/queued_sample.h"

void arena_writer_finish(struct arena_writer *writer, struct table *full_blocks) {
    if (writer->block >= 0 && table_append(full_blocks, &writer->block) >= 0)
        writer->block = -1;
}

void arena_give_back_all(struct arena *arena, struct table *full_blocks) {
    for (uint32_t i = 0; i < full_blocks->count; i++)
        arena_give_back(arena, *(int *)table_row(full_blocks, i));
    table_release(full_blocks);
}

static int take_new_block(struct arena_writer *writer, struct table *full_blocks) {
    arena_writer_finish(writer, full_blocks);
    if (writer->block >= 0)
        return -ENOBUFS;
    int block = arena_take(writer->arena);
    if (block < 0)
        return block;
    writer->block = block;
    writer->used_bytes = 0;
    return 0;
}

static void copy_part(struct arena *arena, uint64_t offset, const void *data, size_t size) {
    if (size > 0)
        memcpy(arena->data + offset, data, size);
}

int queued_sample_copy(struct arena_writer *writer, struct table *full_blocks,
                       const struct record_sample *record, uint32_t register_count,
                       struct queued_sample *result) {
    struct queued_sample sample = {
        .time_ns = record->time_ns,
        .period = record->period,
        .pid = record->pid,
        .tid = record->tid,
        .kernel_depth = (uint16_t)record->kernel_depth,
        .user_depth = (uint16_t)record->user_depth,
        .raw_bytes = (uint16_t)record->raw_bytes,
        .stack_bytes = (uint16_t)record->stack_bytes,
        .register_count = (uint8_t)(record->registers ? register_count : 0),
        .abi = (uint8_t)record->abi,
    };
    size_t size = queued_arena_bytes(&sample);
    bool has_room = writer->block >= 0 && size <= ARENA_BLOCK_BYTES - writer->used_bytes;
    if (!has_room && take_new_block(writer, full_blocks) < 0)
        return -ENOBUFS;
    sample.offset = (uint64_t)writer->block * ARENA_BLOCK_BYTES + writer->used_bytes;
    writer->used_bytes += size;

    struct arena *arena = writer->arena;
    const size_t word = sizeof(uint64_t);
    copy_part(arena, sample.offset, record->kernel_chain, sample.kernel_depth * word);
    copy_part(arena, queued_user_chain(&sample), record->user_chain, sample.user_depth * word);
    copy_part(arena, queued_registers(&sample), record->registers, sample.register_count * word);
    copy_part(arena, queued_raw(&sample), record->raw, sample.raw_bytes);
    copy_part(arena, queued_stack(&sample), record->stack, sample.stack_bytes);
    *result = sample;
    return 0;
}
