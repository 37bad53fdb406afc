// Sends a survey through the batch like any samples, but into a stream of its own.
#include "core/format/block.h"
#include "daemon/sources/waits/blocked.h"
#include "daemon/sources/waits/entry.h"
#include "daemon/sources/waits/machine.h"

#include <sys/random.h>

struct wait_id {
    uint64_t tid;
    uint64_t start_ns;
};

struct filling {
    const struct survey *survey;
    struct source *source;
    struct round *round;
    struct round_writer writer;
    struct table ended; // struct wait_id
};

DEFINE_CLEANUP(struct round, round_free)

static void list_ended(struct filling *filling, const struct waits *waits,
                       const struct round *round) {
    for (uint32_t i = 0; i < round->samples.count; i++) {
        const struct queued_sample *sample = &round_samples(round)[i];
        if (sample->source == waits->source)
            (void)table_intern(
                &filling->ended,
                &(struct wait_id){sample->tid, wait_of_sample(round->arena, sample).start_ns});
    }
}

static void add_thread(struct filling *filling, const struct probe_details *details,
                       const uint8_t *stack, size_t stack_bytes) {
    const struct probe_blocked *blocked = &details->blocked;
    if (table_find(&filling->ended, &(struct wait_id){blocked->tid, blocked->start_ns}) >= 0)
        return;
    const struct machine_registers registers = machine_convert(details->registers);
    const struct probe_wait wait = {blocked->start_ns, .flags = blocked->flags | WAIT_ONGOING};
    const struct record_sample sample = {
        .pid = blocked->pid,
        .tid = blocked->tid,
        .time_ns = filling->survey->time_ns,
        .kernel_chain = details->chain,
        .kernel_depth = (size_t)MAX(details->chain_bytes, 0) / sizeof(uint64_t),
        .user_chain = &registers.pc,
        .user_depth = details->has_registers,
        .raw = (const uint8_t *)&wait,
        .raw_bytes = sizeof wait,
        .abi = details->has_registers ? registers.abi : PERF_SAMPLE_REGS_ABI_NONE,
        .registers = details->has_registers ? registers.sampled : NULL,
        .stack = stack,
        .stack_bytes = stack_bytes,
    };
    if (round_add(filling->round, &filling->writer, filling->source, blocked->cpu, &sample, 0) < 0)
        filling->source->unstored++;
}

static void add_threads(struct filling *filling) {
    const struct probe_details *details = survey_details(filling->survey);
    for (uint32_t row = 0; row < filling->survey->readings.count; row++) {
        const struct stack_reading *reading = survey_reading(filling->survey, row);
        for (size_t i = 0, offset = 0; i < reading->count; i++, details++) {
            size_t bytes = reading->is_done ? reading->threads[i].bytes : 0;
            add_thread(filling, details, bytes > 0 ? reading->stacks.data + offset : NULL,
                       reading->threads[i].has_moved ? 0 : bytes);
            offset += bytes;
        }
    }
    round_finish_block(filling->round, &filling->writer);
}

// No other snapshot has these records, so their stream's id is new.
static struct chunk *new_chunk(const struct history *history, enum stream_kind kind,
                               const char *name) {
    struct chunk *chunk = chunk_new();
    if (!chunk)
        return NULL;
    chunk->stream = (struct chunk_stream){
        .id = now_ns() + kind, .wall_offset_ns = history->wall_offset_ns, .kind = kind};
    (void)!getrandom(&chunk->stream.id, sizeof chunk->stream.id, GRND_INSECURE);
    snprintf(chunk->stream.name, sizeof chunk->stream.name, "%s", name);
    return chunk;
}

static int put_left_out(const struct history *history, uint64_t time_ns, uint64_t count,
                        const char *name, struct buffer *out) {
    CLEANUP(chunk_freep) struct chunk *chunk = new_chunk(history, STREAM_NOTES, "");
    int key = chunk ? chunk_intern_string(chunk, name) : -ENOMEM;
    int text =
        chunk ? chunk_intern_string(chunk, "still waiting, like others that were kept") : key;
    struct chunk_note note = {time_ns, .value = (int64_t)count, .kind = NOTE_LOSS,
                              .key = (uint32_t)key, .text = (uint32_t)text};
    if (key < 0 || text < 0 || table_append(&chunk->tables[CHUNK_NOTES], &note) < 0)
        return -ENOMEM;
    return block_put_chunk(out, chunk);
}

static int put_waits(const struct chunk *chunk, struct buffer *out) {
    CLEANUP(chunk_freep) struct chunk *compact = chunk_new();
    if (chunk_count(chunk, CHUNK_SAMPLES) == 0)
        return 0;
    return !compact ? -ENOMEM : chunk_compact(chunk, 0, compact) ?: block_put_chunk(out, compact);
}

int survey_store(const struct survey *survey, const struct waits *waits, const struct round *round,
                 struct batch *batch, struct buffer *notes, struct buffer *samples) {
    struct history *history = batch->replay->history;
    const char *name = waits->source->event.name;
    CLEANUP(chunk_freep) struct chunk *chunk = new_chunk(history, STREAM_WAITS, name);
    struct history_stream stream = {chunk, ++history->serials};
    struct source source = {.event = waits->source->event,
                            .layout = waits->source->layout,
                            .quota_bytes = SIZE_MAX,
                            .stream = &stream};
    CLEANUP(round_freep) struct round *ongoing = round_new(round->arena);
    if (!chunk || !ongoing)
        return -ENOMEM;
    struct filling filling = {survey, &source, ongoing, ROUND_WRITER(round->arena),
                              TABLE_OF(struct wait_id)};
    list_ended(&filling, waits, round);
    add_threads(&filling);
    table_release(&filling.ended);
    for (uint32_t i = 0; i < ongoing->samples.count; i++)
        batch_add(batch, &round_samples(ongoing)[i]);
    batch_flush(batch);
    uint64_t left_out = survey->left_out + source.unstored;
    int r = left_out > 0 ? put_left_out(history, survey->time_ns, left_out, name, notes) : 0;
    return r ?: put_waits(chunk, samples);
}
