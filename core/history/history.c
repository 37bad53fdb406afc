#include "core/history/history.h"

#include "core/format/block.h"
#include "core/format/codec.h"

#include <assert.h>
#include <sys/random.h>

// If sealing keeps failing for want of memory, an open chunk is dropped at this size.
#define GIVE_UP_BYTES (4 * MIB)

static void stream_free(struct history_stream *stream) {
    chunk_free(stream->open);
    free(stream->blocks);
    free(stream);
}

void history_free(struct history *history) {
    if (!history)
        return;
    for (struct history_stream *stream = history->streams, *next; stream; stream = next) {
        next = stream->next;
        stream_free(stream);
    }
    store_release(&history->store);
    free(history);
}

static void start_chunk(struct history *history, struct history_stream *stream) {
    stream->open->stream.first_sample += chunk_count(stream->open, CHUNK_SAMPLES);
    stream->open->stream.wall_offset_ns = history->wall_offset_ns;
    chunk_clear(stream->open);
    struct history *counter = history->parent ? history->parent : history;
    stream->serial = ++counter->serials;
    stream->journal_slot = -1;
    stream->journaled = chunk_position(stream->open);
}

static struct history_stream *find_stream(struct history *history,
                                          const struct chunk_stream *wanted) {
    struct history_stream **link = &history->streams;
    for (; *link; link = &(*link)->next) {
        const struct chunk_stream *have = &(*link)->open->stream;
        if (have->kind == wanted->kind && have->period == wanted->period &&
            have->untimed == wanted->untimed && streq(have->name, wanted->name))
            return *link;
    }
    struct history_stream *stream = calloc(1, sizeof *stream);
    if (!stream || !(stream->open = chunk_new())) {
        free(stream);
        return NULL;
    }
    // A stream gets a new id with every process: samples that a crash lost may be in a snapshot.
    stream->open->stream = *wanted;
    stream->open->stream.first_sample = 0;
    stream->open->stream.id = clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
    (void)!getrandom(&stream->open->stream.id, sizeof(uint64_t), GRND_INSECURE);
    start_chunk(history, stream);
    return *link = stream;
}

struct history_stream *history_open_stream(struct history *history,
                                           const struct chunk_stream *description) {
    struct history_stream *stream = find_stream(history, description);
    if (stream)
        stream->users++;
    return stream;
}

// Lists the block in SLOT, which holds CHUNK. The caller has made room in the list.
static void list_block(const struct history *history, struct history_stream *stream, int slot,
                       const struct chunk *chunk) {
    struct history_block block = {.slot = slot,
                                  .samples = chunk_count(chunk, CHUNK_SAMPLES),
                                  .is_first = chunk->stream.first_sample == 0,
                                  .wall_offset_ns = chunk->stream.wall_offset_ns};
    chunk_span(chunk, &block.start_ns, &block.end_ns);
    size_t at = stream->count++;
    for (; at > 0 && stream->blocks[at - 1].end_ns > block.end_ns; at--)
        stream->blocks[at] = stream->blocks[at - 1];
    stream->blocks[at] = block;
    stream->closed_ns = MAX(stream->closed_ns, block.end_ns);
    stream->sealed_bytes += history->store.slots[slot].size;
}

// The block takes the place of the chunk's journal, if SLOT is one.
static int store_chunk(struct history *history, struct history_stream *stream, int slot,
                       const struct chunk *chunk) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    int r = ARRAY_RESERVE(stream->blocks, stream->capacity, stream->count + 1);
    if (r == 0)
        r = block_put_compactly(&bytes, chunk, 0);
    if (r < 0)
        return r;
    if (bytes.size == 0)
        return -ENODATA;
    slot = store_put(&history->store, slot, STORE_BLOCK, bytes.data, bytes.size);
    if (slot >= 0)
        list_block(history, stream, slot, chunk);
    return MIN(slot, 0);
}

static int read_block(const struct buffer *bytes, struct chunk *chunk) {
    struct block block;
    int r = block_parse(bytes->data, bytes->size, &block);
    return r < 0 ? r : block_read_chunk(&block, chunk);
}

static int recover_slot(struct history *history, int slot) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
    bool is_journal = history->store.slots[slot].kind == STORE_JOURNAL;
    int r = chunk ? store_read(&history->store, slot, &bytes) : -ENOMEM;
    if (r == 0 && !is_journal)
        r = read_block(&bytes, chunk);
    for (struct cursor pieces = cursor_over(bytes.data, bytes.size);
         is_journal && r == 0 && cursor_left(&pieces) > 0;) {
        uint64_t size = cursor_varint(&pieces);
        const void *piece = cursor_take(&pieces, size);
        r = piece ? codec_decode(chunk, piece, (size_t)size) : -EBADMSG;
    }
    if (r < 0)
        return r;
    struct history_stream *stream = find_stream(history, &chunk->stream);
    if (!stream || ARRAY_RESERVE(stream->blocks, stream->capacity, stream->count + 1) < 0)
        return -ENOMEM;
    if (is_journal)
        return store_chunk(history, stream, slot, chunk);
    list_block(history, stream, slot, chunk);
    return 0;
}

static int recover(struct history *history) {
    for (int slot = 0; slot < (int)history->store.count; slot++) {
        int r = history->store.slots[slot].kind == STORE_FREE ? 0 : recover_slot(history, slot);
        if (r == -ENOMEM)
            return r;
        if (r < 0)
            store_remove(&history->store, slot);
        if (r < 0 && r != -ENODATA)
            (void)history_add_note(
                history, (struct history_note){.kind = NOTE_LOSS,
                                               .time_ns = history->store.times.recorded_ns,
                                               .text = "a chunk did not survive the restart"});
    }
    // What was evicted before is not on record, but nothing after a stream's oldest chunk was.
    for (struct history_stream *stream = history->streams->next; stream; stream = stream->next)
        if (stream->count > 1 || (stream->count == 1 && !stream->blocks[0].is_first))
            stream->evicted_ns = stream->blocks[0].start_ns;
    return 0;
}

int history_new(int store_fd, struct history_limits limits, int64_t wall_offset_ns,
                struct history **result) {
    CLEANUP(closep) int fd = store_fd;
    CLEANUP(history_freep) struct history *history = calloc(1, sizeof *history);
    if (!history)
        return -ENOMEM;
    history->limits = limits;
    history->wall_offset_ns = wall_offset_ns;
    int r = store_open(&history->store, take_fd(&fd));
    if (r < 0)
        return r;
    if (!history_open_stream(history, &(struct chunk_stream){.kind = STREAM_NOTES}))
        return -ENOMEM;
    r = recover(history);
    if (r == 0)
        *result = TAKE(history);
    return r;
}

int history_new_annex(struct history *parent, struct history **annex) {
    int r = history_new(-1, parent->limits, parent->wall_offset_ns, annex);
    if (r == 0)
        (*annex)->parent = parent;
    return r;
}

static int put_note(struct history *history, struct history_note note) {
    struct chunk *chunk = history->streams->open;
    int key = chunk_intern_string(chunk, note.key ?: "");
    int text = chunk_intern_string(chunk, note.text ?: "");
    if (key < 0 || text < 0)
        return -ENOMEM;
    struct chunk_note row = {.time_ns = note.time_ns,
                             .duration_ns = note.duration_ns,
                             .value = note.value,
                             .kind = note.kind,
                             .cpu_plus_one = note.cpu_plus_one,
                             .key = (uint32_t)key,
                             .text = (uint32_t)text};
    int r = table_append(&chunk->tables[CHUNK_NOTES], &row);
    history_seal_if_full(history, history->streams, 0);
    return MIN(r, 0);
}

int history_add_note(struct history *history, struct history_note note) {
    int r = put_note(history, note);
    if (r < 0 && note.kind == NOTE_LOSS) {
        history->unnoted.start_ns = history->unnoted.start_ns ?: note.time_ns;
        history->unnoted.end_ns = MAX(history->unnoted.end_ns, note.time_ns + note.duration_ns);
        history->unnoted.count += note.value;
    }
    return r;
}

void history_note_late_losses(struct history *history) {
    struct history_unnoted late = history->unnoted;
    history->unnoted = (struct history_unnoted){0};
    if (late.end_ns != 0)
        (void)history_add_note(history,
                               (struct history_note){.kind = NOTE_LOSS,
                                                     .time_ns = late.start_ns,
                                                     .duration_ns = late.end_ns - late.start_ns,
                                                     .value = late.count,
                                                     .text = "out of memory"});
}

static const char *cause_of_loss(int code) {
    return code == -EFBIG || code == -EBADMSG ? "a chunk was damaged" : "out of memory";
}

static void drop_open_chunk(struct history *history, struct history_stream *stream, int code) {
    struct history_note loss = {.kind = NOTE_LOSS,
                                .value = chunk_count(stream->open, CHUNK_SAMPLES),
                                .key = stream->open->stream.name,
                                .text = cause_of_loss(code)};
    uint64_t end_ns = 0;
    bool has_records = chunk_span(stream->open, &loss.time_ns, &end_ns);
    loss.duration_ns = end_ns - loss.time_ns;
    if (stream->journal_slot >= 0)
        store_remove(&history->store, stream->journal_slot);
    start_chunk(history, stream);
    if (has_records)
        (void)history_add_note(history, loss);
}

static void seal(struct history *history, struct history_stream *stream) {
    int r = store_chunk(history, stream, stream->journal_slot, stream->open);
    if (r == 0)
        start_chunk(history, stream);
    else if (r == -ENODATA || r == -EFBIG || chunk_estimate_bytes(stream->open) > GIVE_UP_BYTES)
        drop_open_chunk(history, stream, r);
}

void history_close_stream(struct history *history, struct history_stream *stream) {
    if (--stream->users > 0)
        return;
    stream->closed_ns = history->store.times.recorded_ns;
    seal(history, stream);
    // An emptied chunk keeps its memory, and a new one has next to none.
    struct chunk *small = chunk_count(stream->open, CHUNK_SAMPLES) == 0 ? chunk_new() : NULL;
    if (!small)
        return;
    small->stream = stream->open->stream;
    chunk_free(stream->open);
    stream->open = small;
}

static void free_unused_streams(struct history *history) {
    for (struct history_stream **place = &history->streams->next; *place;) {
        struct history_stream *stream = *place;
        if (stream->users > 0 || history_samples(stream) > 0) {
            place = &stream->next;
        } else {
            *place = stream->next;
            stream_free(stream);
        }
    }
}

static uint64_t first_time_ns(const struct chunk *chunk) {
    if (chunk_count(chunk, CHUNK_SAMPLES) > 0)
        return chunk_samples(chunk)->time_ns;
    return chunk_count(chunk, CHUNK_NOTES) > 0 ? chunk_notes(chunk)->time_ns : UINT64_MAX;
}

void history_seal_if_full(struct history *history, struct history_stream *stream, uint64_t now_ns) {
    size_t streams = 1;
    for (const struct history_stream *other = history->streams->next; other; other = other->next)
        streams += other->users > 0;
    // Eviction goes by whole chunks, so each is kept to a fraction of either limit.
    uint64_t first_ns = first_time_ns(stream->open);
    if (chunk_is_full(stream->open) ||
        chunk_estimate_bytes(stream->open) > history->limits.size_bytes / 4 / streams ||
        (first_ns < now_ns && now_ns - first_ns > history->limits.age_ns / 4))
        seal(history, stream);
}

static void remove_block(struct history *history, struct history_stream *stream, size_t index) {
    struct history_block *block = &stream->blocks[index];
    stream->sealed_bytes -= history->store.slots[block->slot].size;
    store_remove(&history->store, block->slot);
    stream->count--;
    memmove(block, block + 1, (stream->count - index) * sizeof *block);
}

static void evict_oldest(struct history *history, struct history_stream *stream) {
    stream->evicted_ns = MAX(stream->evicted_ns, stream->blocks[0].end_ns + 1);
    remove_block(history, stream, 0);
}

static bool evict_from_largest(struct history *history) {
    struct history_stream *largest = history->streams;
    size_t blocks = largest->count + 2;
    for (struct history_stream *stream = largest->next; stream; stream = stream->next) {
        blocks += stream->count + 2;
        if (stream->sealed_bytes > largest->sealed_bytes)
            largest = stream;
    }
    if (largest->count == 0 ||
        (history_bytes(history) <= history->limits.size_bytes && blocks < STORE_SLOTS))
        return false;
    evict_oldest(history, largest);
    return true;
}

static void write_journal(struct history *history, struct history_stream *stream) {
    CLEANUP(buffer_release) struct buffer piece = {0}, entry = {0};
    struct chunk_position now = chunk_position(stream->open);
    if (memcmp(&now, &stream->journaled, sizeof now) == 0 ||
        codec_encode(stream->open, &stream->journaled, &piece) < 0)
        return;
    buffer_put_varint(&entry, piece.size);
    buffer_put(&entry, piece.data, piece.size);
    int r = buffer_status(&entry);
    if (r == 0 && stream->journal_slot >= 0)
        r = store_append(&history->store, stream->journal_slot, entry.data, entry.size);
    else if (r == 0)
        r = stream->journal_slot =
            store_put(&history->store, -1, STORE_JOURNAL, entry.data, entry.size);
    if (r >= 0)
        stream->journaled = now;
}

void history_commit(struct history *history, uint64_t now_ns) {
    assert(history->streams);
    for (struct history_stream *stream = history->streams; stream; stream = stream->next) {
        history_seal_if_full(history, stream, now_ns);
        while (stream->count > 0 && stream->blocks->end_ns + history->limits.age_ns < now_ns)
            evict_oldest(history, stream);
        if (history->journal)
            write_journal(history, stream);
    }
    while (evict_from_largest(history)) {
    }
    free_unused_streams(history);
    history->store.times.recorded_ns = now_ns;
    if (history->journal)
        (void)store_set_times(&history->store, history->store.times);
}

void history_set_wall_offset(struct history *history, int64_t wall_offset_ns, uint64_t now_ns) {
    int64_t step_ns = wall_offset_ns - history->wall_offset_ns;
    history->wall_offset_ns = wall_offset_ns;
    assert(history->streams);
    for (struct history_stream *stream = history->streams; stream; stream = stream->next)
        seal(history, stream);
    (void)history_add_note(
        history, (struct history_note){.kind = NOTE_CLOCK, .time_ns = now_ns, .value = step_ns});
}

uint64_t history_start_ns(const struct history *history, const struct history_stream *stream,
                          uint64_t now_ns) {
    uint64_t oldest_ns = now_ns - MIN(now_ns, history->limits.age_ns);
    uint64_t evicted_ns = MAX(stream->evicted_ns, history->streams->evicted_ns);
    return MAX(MAX(oldest_ns, history->store.times.started_ns), evicted_ns);
}

int64_t history_wall_offset_at(const struct history *history, uint64_t time_ns) {
    struct history_block next = {.end_ns = UINT64_MAX, .wall_offset_ns = history->wall_offset_ns};
    for (const struct history_stream *stream = history->streams; stream; stream = stream->next)
        for (size_t i = 0; i < stream->count; i++)
            if (stream->blocks[i].end_ns >= time_ns && stream->blocks[i].end_ns < next.end_ns)
                next = stream->blocks[i];
    return next.wall_offset_ns;
}

uint64_t history_bytes(const struct history *history) {
    uint64_t total = 0;
    for (const struct history_stream *stream = history->streams; stream; stream = stream->next)
        total += stream->sealed_bytes + chunk_estimate_bytes(stream->open);
    return total;
}

uint64_t history_samples(const struct history_stream *stream) {
    uint64_t total = chunk_count(stream->open, CHUNK_SAMPLES);
    for (size_t i = 0; i < stream->count; i++)
        total += stream->blocks[i].samples;
    return total;
}

static int export_block(const struct history *history, const struct history_block *block,
                        uint64_t since_ns, struct buffer *out) {
    if (block->end_ns < since_ns)
        return 0;
    if (block->start_ns >= since_ns)
        return store_read(&history->store, block->slot, out);
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
    int r = chunk ? store_read(&history->store, block->slot, &bytes) : -ENOMEM;
    if (r == 0)
        r = read_block(&bytes, chunk);
    return r < 0 ? r : block_put_compactly(out, chunk, since_ns);
}

static void drop_block(struct history *history, struct history_stream *stream, size_t index) {
    struct history_block block = stream->blocks[index];
    remove_block(history, stream, index);
    (void)history_add_note(history,
                           (struct history_note){.kind = NOTE_LOSS,
                                                 .time_ns = block.start_ns,
                                                 .duration_ns = block.end_ns - block.start_ns,
                                                 .value = block.samples,
                                                 .key = stream->open->stream.name,
                                                 .text = cause_of_loss(-EBADMSG)});
}

// -EAGAIN if a bad chunk was dropped.
static int export_stream(struct history *history, struct history_stream *stream, uint64_t since_ns,
                         struct buffer *out) {
    for (size_t i = 0; i < stream->count; i++) {
        int r = export_block(history, &stream->blocks[i], since_ns, out);
        if (r == -ENOMEM)
            return r;
        if (r < 0) {
            drop_block(history, stream, i);
            return -EAGAIN;
        }
    }
    int r = block_put_compactly(out, stream->open, since_ns);
    if (r != -EFBIG)
        return r;
    drop_open_chunk(history, stream, r);
    return -EAGAIN;
}

static int export_notes(struct history *history, uint64_t since_ns, struct buffer *out) {
    if (history->unnoted.end_ns != 0)
        return -ENOMEM;
    return export_stream(history, history->streams, since_ns, out);
}

static int export_samples(struct history *history, uint64_t since_ns, struct buffer *out) {
    int r = 0;
    for (struct history_stream *stream = history->streams->next; stream && r == 0;
         stream = stream->next)
        r = export_stream(history, stream, since_ns, out);
    return r;
}

int history_export(struct history *history, struct history *annex, uint64_t since_ns,
                   struct buffer *out) {
    size_t size_before = out->size;
    int r = -EAGAIN;
    // Notes come first, so the note of a dropped chunk means starting again.
    while (r == -EAGAIN) {
        out->size = size_before;
        r = annex ? export_notes(annex, 0, out) : 0;
        if (r == 0)
            r = export_notes(history, since_ns, out);
        if (r == 0)
            r = export_samples(history, since_ns, out);
        if (r == 0 && annex)
            r = export_samples(annex, 0, out);
    }
    return r;
}
