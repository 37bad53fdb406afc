// Renumbers a chunk for storage. Frames go in address order, stacks in depth-first order and
// strings in order of first use, so that most numbers lie close to their predictions.
#include "core/format/columns.h"

#define USED UINT32_MAX

struct compaction {
    const struct chunk *in;
    struct chunk *out;
    // Old row number to new: 0 while unused, then USED until it has its place.
    uint32_t *numbers[REFERS_TO_STRINGS + 1];
};

static void compaction_release(struct compaction *compaction) {
    for (size_t i = 0; i < ARRAY_SIZE(compaction->numbers); i++)
        free(compaction->numbers[i]);
}

static int copy_row(struct compaction *compaction, enum chunk_table table, uint32_t row) {
    int number = table_append(&compaction->out->tables[table],
                              table_row(&compaction->in->tables[table], row));
    if (number < 0)
        return number;
    if (compaction->numbers[table])
        compaction->numbers[table][row] = (uint32_t)number;
    return 0;
}

static int copy_records(struct compaction *compaction, uint64_t since_ns) {
    const struct chunk *in = compaction->in;
    uint32_t first = 0, count = chunk_count(in, CHUNK_SAMPLES);
    // Cutting only a prefix keeps the stream's sample numbers contiguous.
    while (first < count && chunk_samples(in)[first].time_ns < since_ns)
        first++;
    compaction->out->stream.first_sample += first;
    if (table_extend(&compaction->out->tables[CHUNK_SAMPLES], count - first) < 0)
        return -ENOMEM;
    for (uint32_t row = first; row < count; row++) {
        struct chunk_sample sample = chunk_samples(in)[row];
        compaction->numbers[CHUNK_STACKS][sample.stack] = USED;
        compaction->numbers[CHUNK_THREADS][sample.thread] = USED;
        compaction->numbers[CHUNK_THREADS][sample.peer] = USED;
        chunk_samples(compaction->out)[row - first] = sample;
    }
    for (uint32_t row = 0; row < chunk_count(in, CHUNK_NOTES); row++) {
        const struct chunk_note *note = &chunk_notes(in)[row];
        if (note->time_ns + note->duration_ns >= since_ns &&
            copy_row(compaction, CHUNK_NOTES, row) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void mark_stacks(struct compaction *compaction) {
    const struct chunk *in = compaction->in;
    for (uint32_t row = chunk_count(in, CHUNK_STACKS) - 1; row > 0; row--) {
        struct chunk_stack stack = chunk_stacks(in)[row];
        if (compaction->numbers[CHUNK_STACKS][row] == USED) {
            compaction->numbers[CHUNK_STACKS][stack.parent] = USED;
            compaction->numbers[CHUNK_FRAMES][stack.frame] = USED;
            compaction->numbers[CHUNK_MODULES][chunk_frames(in)[stack.frame].module] = USED;
        }
    }
    for (enum chunk_table table = 0; table < CHUNK_SAMPLES; table++)
        compaction->numbers[table][0] = 0;
}

static int copy_in_order(struct compaction *compaction, enum chunk_table table) {
    for (uint32_t row = 1; row < chunk_count(compaction->in, table); row++)
        if (compaction->numbers[table][row] == USED && copy_row(compaction, table, row) < 0)
            return -ENOMEM;
    return 0;
}

struct frame_key {
    uint64_t group;
    uint64_t offset;
    uint32_t row;
};

static int compare_frames(const void *left, const void *right) {
    const struct frame_key *a = left, *b = right;
    return COMPARE(a->group, b->group) ?: COMPARE(a->offset, b->offset);
}

static int copy_frames(struct compaction *compaction) {
    const struct chunk *in = compaction->in;
    CLEANUP(freep) struct frame_key *keys = calloc(chunk_count(in, CHUNK_FRAMES), sizeof *keys);
    if (!keys)
        return -ENOMEM;
    size_t count = 0;
    for (uint32_t row = 1; row < chunk_count(in, CHUNK_FRAMES); row++) {
        const struct chunk_frame *frame = &chunk_frames(in)[row];
        // Only in a file does the offset alone bring a function's frames together.
        uint32_t name = chunk_modules(in)[frame->module].kind == MODULE_FILE ? 0 : frame->name;
        if (compaction->numbers[CHUNK_FRAMES][row] == USED)
            keys[count++] =
                (struct frame_key){(uint64_t)frame->module << 32 | name, frame->offset, row};
    }
    qsort(keys, count, sizeof *keys, compare_frames);
    for (size_t i = 0; i < count; i++)
        if (copy_row(compaction, CHUNK_FRAMES, keys[i].row) < 0)
            return -ENOMEM;
    return 0;
}

struct links {
    uint32_t first_child;
    uint32_t next;
};

// Links each stack's children in order of their new frame numbers, by a bucket sort.
static int link_children(const struct compaction *compaction, struct links *links) {
    const struct chunk_stack *stacks = chunk_stacks(compaction->in);
    uint32_t frame_count = chunk_count(compaction->out, CHUNK_FRAMES);
    CLEANUP(freep) uint32_t *buckets = calloc(frame_count, sizeof *buckets);
    if (!buckets)
        return -ENOMEM;
    for (uint32_t row = 1; row < chunk_count(compaction->in, CHUNK_STACKS); row++) {
        if (compaction->numbers[CHUNK_STACKS][row] == USED) {
            uint32_t *bucket = &buckets[compaction->numbers[CHUNK_FRAMES][stacks[row].frame]];
            links[row].next = *bucket;
            *bucket = row;
        }
    }
    for (uint32_t frame = frame_count; frame-- > 0;) {
        for (uint32_t row = buckets[frame], next; row != 0; row = next) {
            next = links[row].next;
            links[row].next = links[stacks[row].parent].first_child;
            links[stacks[row].parent].first_child = row;
        }
    }
    return 0;
}

static int copy_stacks(struct compaction *compaction) {
    const struct chunk *in = compaction->in;
    CLEANUP(freep) struct links *links = calloc(chunk_count(in, CHUNK_STACKS), sizeof *links);
    if (!links || link_children(compaction, links) < 0)
        return -ENOMEM;
    for (uint32_t row = links[0].first_child; row != 0;) {
        if (copy_row(compaction, CHUNK_STACKS, row) < 0)
            return -ENOMEM;
        if (links[row].first_child != 0) {
            row = links[row].first_child;
            continue;
        }
        while (row != 0 && links[row].next == 0)
            row = chunk_stacks(in)[row].parent;
        row = links[row].next;
    }
    return 0;
}

static int renumber_column(struct compaction *compaction, const struct column *column) {
    const struct table *table = &compaction->out->tables[column->table];
    uint32_t *numbers = compaction->numbers[column->refers_to];
    for (uint32_t row = 0; row < table->count; row++) {
        uint32_t old = (uint32_t)column_get(column, table_row(table, row));
        if (column->refers_to == REFERS_TO_STRINGS && old != 0 && numbers[old] == 0) {
            const char *text = chunk_string(compaction->in, old);
            int id = strings_append(&compaction->out->strings, text, strlen(text));
            if (id < 0)
                return id;
            numbers[old] = (uint32_t)id;
        }
        column_set(column, table_row(table, row), numbers[old]);
    }
    return 0;
}

int chunk_compact(const struct chunk *chunk, uint64_t since_ns, struct chunk *out) {
    CLEANUP(compaction_release) struct compaction compaction = {.in = chunk, .out = out};
    chunk_clear(out);
    out->stream = chunk->stream;
    for (enum chunk_table table = 0; table < CHUNK_SAMPLES; table++)
        if (!(compaction.numbers[table] = calloc(chunk_count(chunk, table), sizeof(uint32_t))))
            return -ENOMEM;
    compaction.numbers[REFERS_TO_STRINGS] = calloc(chunk->strings.count, sizeof(uint32_t));
    if (!compaction.numbers[REFERS_TO_STRINGS] || copy_records(&compaction, since_ns) < 0)
        return -ENOMEM;
    mark_stacks(&compaction);
    if (copy_in_order(&compaction, CHUNK_MODULES) < 0 || copy_frames(&compaction) < 0 ||
        copy_stacks(&compaction) < 0 || copy_in_order(&compaction, CHUNK_THREADS) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < chunk_column_count; i++)
        if (chunk_columns[i].refers_to != REFERS_TO_NOTHING &&
            renumber_column(&compaction, &chunk_columns[i]) < 0)
            return -ENOMEM;
    return 0;
}
