// Each coding is written once, against a `coder` that either writes or reads. So the encoder and
// the decoder can't disagree about a prediction.
#include "core/format/codec.h"

#include "core/format/columns.h"

enum {
    SECTION_STREAM = 1,
    SECTION_COUNTS = 2,
    SECTION_STRINGS = 3
};

#define MAX_CLIMB 64
#define ALWAYS_INLINE inline __attribute__((always_inline))

// A column's numbers are varints dealt onto lanes: the first byte of each goes to one lane and
// its other bytes to the next. Bytes of a kind then share the compressor's statistics.
enum {
    LANES = 4
};

struct coder {
    bool reading;
    struct buffer *out;
    struct cursor *in;
    bool bad;
};

// Writes VALUE, or reads one, on lanes LANE and LANE + 1. Returns it either way.
static ALWAYS_INLINE uint64_t code(struct coder *coder, int lane, uint64_t value) {
    if (coder->reading) {
        const uint8_t *first = cursor_take(&coder->in[lane], 1);
        if (!first || *first < 0x80)
            return first ? *first : 0;
        return (*first & 0x7fU) | cursor_varint(&coder->in[lane + 1]) << 7;
    }
    uint8_t first = (uint8_t)(value < 0x80 ? value : value | 0x80);
    buffer_put(&coder->out[lane], &first, 1);
    if (value >= 0x80)
        buffer_put_varint(&coder->out[lane + 1], value >> 7);
    return value;
}

// The same as a zigzag difference from PREDICTION.
static ALWAYS_INLINE uint64_t code_near(struct coder *coder, int lane, uint64_t prediction,
                                        uint64_t value) {
    uint64_t difference = value - prediction;
    uint64_t zigzag = code(coder, lane, difference << 1 ^ -(difference >> 63));
    return prediction + (zigzag >> 1 ^ -(zigzag & 1));
}

static ALWAYS_INLINE uint64_t code_parent(struct coder *coder, const struct chunk_stack *stacks,
                                          uint32_t row, uint64_t parent) {
    uint32_t ancestor = row - 1;
    uint64_t climb = 0;
    if (!coder->reading) {
        for (; ancestor > parent && climb < MAX_CLIMB; climb++)
            ancestor = stacks[ancestor].parent;
        code(coder, 0, ancestor == parent && climb < MAX_CLIMB ? climb : MAX_CLIMB + parent);
        return parent;
    }
    climb = code(coder, 0, 0);
    if (climb >= MAX_CLIMB) {
        coder->bad |= climb - MAX_CLIMB >= row;
        return coder->bad ? 0 : climb - MAX_CLIMB;
    }
    while (climb-- > 0)
        ancestor = stacks[ancestor].parent;
    return ancestor;
}

// Samples of a clock come a whole number of periods apart on their CPU, give or take some jitter.
static ALWAYS_INLINE uint64_t code_time(struct coder *coder, uint64_t period, uint64_t last_ns,
                                        uint64_t time_ns) {
    uint64_t ticks = time_ns > last_ns ? (time_ns - last_ns + period / 2) / period : 0;
    return code_near(coder, 0, last_ns + code(coder, 2, ticks) * period, time_ns);
}

static size_t memory_slots(const struct chunk *chunk, const struct column *column) {
    switch (column->coding) {
    case CODING_BY_KEY:
        return chunk->strings.count;
    case CODING_BY_CPU:
    case CODING_TIME:
        return CHUNK_MAX_CPUS;
    case CODING_CALLEE:
        return (size_t)chunk_count(chunk, CHUNK_STACKS) + chunk_count(chunk, CHUNK_FRAMES);
    default:
        return 1;
    }
}

// MEMORY holds what the coding remembers of earlier rows.
static ALWAYS_INLINE uint64_t code_value(struct coder *coder, const struct chunk *chunk,
                                         enum coding coding, uint32_t row, uint64_t *memory,
                                         uint64_t value) {
    switch (coding) {
    case CODING_PLAIN:
        return code(coder, 0, value);
    case CODING_DELTA:
        return *memory = code_near(coder, 0, *memory, value);
    case CODING_BY_KEY:
        memory += chunk_notes(chunk)[row].key;
        return *memory = code_near(coder, 0, *memory, value);
    case CODING_BY_CPU: {
        memory += chunk_samples(chunk)[row].cpu;
        uint64_t coded = code(coder, 0, value == *memory ? 0 : value + 1);
        return *memory = coded == 0 ? *memory : coded - 1;
    }
    case CODING_OFFSET: {
        const struct chunk_frame *frame = &chunk_frames(chunk)[row];
        if (frame->module == frame[-1].module && frame->name == frame[-1].name)
            return code_near(coder, 0, frame[-1].offset, value);
        bool from_symbol = chunk_modules(chunk)[frame->module].kind == MODULE_KERNEL;
        return code_near(coder, 2, from_symbol ? 0 : frame[-1].offset, value);
    }
    case CODING_PARENT:
        return code_parent(coder, chunk_stacks(chunk), row, value);
    case CODING_CALLEE: {
        uint32_t parent = chunk_stacks(chunk)[row].parent;
        uint64_t *sibling = &memory[parent];
        if (*sibling != 0)
            return *sibling = code_near(coder, 0, *sibling, value);
        memory += chunk_count(chunk, CHUNK_STACKS) + chunk_stacks(chunk)[parent].frame;
        return *sibling = *memory = code_near(coder, 2, *memory, value);
    }
    case CODING_TIME:
        if (chunk->stream.kind != STREAM_CPU || chunk->stream.period == 0 || chunk->stream.untimed)
            return *memory = code_near(coder, 0, *memory, value);
        memory += chunk_samples(chunk)[row].cpu;
        return *memory = code_time(coder, chunk->stream.period, *memory, value);
    }
    return 0;
}

static uint64_t largest_value(const struct chunk *chunk, const struct column *column) {
    if (column->refers_to == REFERS_TO_STRINGS)
        return chunk->strings.count - 1;
    if (column->refers_to != REFERS_TO_NOTHING)
        return chunk_count(chunk, column->refers_to) - 1;
    if (column->table == CHUNK_SAMPLES && column->offset == offsetof(struct chunk_sample, cpu))
        return CHUNK_MAX_CPUS - 1;
    return column->bytes == 8 ? UINT64_MAX : UINT32_MAX;
}

static ALWAYS_INLINE int code_column(struct coder coder, const struct chunk *chunk,
                                     struct column column, uint32_t first_row) {
    const struct table *table = &chunk->tables[column.table];
    uint64_t largest = largest_value(chunk, &column);
    CLEANUP(freep) uint64_t *memory = calloc(memory_slots(chunk, &column), sizeof *memory);
    if (!memory)
        return -ENOMEM;
    for (uint32_t row = first_row; row < table->count; row++) {
        void *fields = table_row(table, row);
        uint64_t value = coder.reading ? 0 : column_get(&column, fields);
        value = code_value(&coder, chunk, column.coding, row, memory, value);
        if (value > largest || coder.bad)
            return -EBADMSG;
        if (coder.reading)
            column_set(&column, fields, value);
    }
    return 0;
}

// A table's first column is always there, so that no row is free and a size bounds the rows.
static bool is_required(const struct column *column) {
    return column == chunk_columns || column[-1].table != column->table;
}

static bool is_needed(const struct chunk *chunk, const struct column *column, uint32_t first_row) {
    const struct table *table = &chunk->tables[column->table];
    for (uint32_t row = first_row; row < table->count; row++)
        if (is_required(column) || column_get(column, table_row(table, row)) != 0)
            return true;
    return false;
}

static void put_section(struct buffer *out, uint64_t id, const void *body, size_t size) {
    buffer_put_varint(out, id);
    buffer_put_varint(out, size);
    buffer_put(out, body, size);
}

static void put_and_clear(struct buffer *out, uint64_t id, struct buffer *body) {
    out->failed |= body->failed;
    if (body->size > 0)
        put_section(out, id, body->data, body->size);
    buffer_clear(body);
}

static void encode_preamble(const struct chunk *chunk, const struct chunk_position *since,
                            struct buffer *out) {
    CLEANUP(buffer_release) struct buffer body = {0};
    const struct chunk_stream *stream = &chunk->stream;
    const uint64_t numbers[] = {
        stream->id,     stream->first_sample, (uint64_t)stream->wall_offset_ns,
        stream->period, stream->kind,         stream->untimed};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        buffer_put_varint(&body, numbers[i]);
    buffer_put_string(&body, stream->name);
    put_and_clear(out, SECTION_STREAM, &body);

    for (enum chunk_table table = 0; table < CHUNK_TABLES; table++)
        buffer_put_varint(&body, chunk_count(chunk, table) - since->rows[table]);
    put_and_clear(out, SECTION_COUNTS, &body);

    if (since->strings < chunk->strings.count)
        put_section(out, SECTION_STRINGS, chunk_string(chunk, since->strings),
                    chunk->strings.text.size - chunk->strings.offsets[since->strings]);
}

int codec_encode(const struct chunk *chunk, const struct chunk_position *since,
                 struct buffer *out) {
    static const struct chunk_position empty = {.strings = 1, .rows = {1, 1, 1, 1}};
    struct buffer lanes[LANES] = {0};
    int r = 0;
    since = since ?: &empty;
    encode_preamble(chunk, since, out);
    for (size_t i = 0; i < chunk_column_count && r == 0; i++) {
        const struct column *column = &chunk_columns[i];
        if (!is_needed(chunk, column, since->rows[column->table]))
            continue;
        r = code_column((struct coder){.out = lanes}, chunk, *column, since->rows[column->table]);
        for (size_t lane = 0; lane < LANES; lane++)
            put_and_clear(out, (size_t)column->id * LANES + lane, &lanes[lane]);
    }
    for (size_t lane = 0; lane < LANES; lane++)
        buffer_release(&lanes[lane]);
    return r < 0 ? r : buffer_status(out);
}

uint64_t codec_next_section(struct cursor *encoding, struct cursor *body) {
    uint64_t id = cursor_varint(encoding), size = cursor_varint(encoding);
    const void *data = cursor_take(encoding, size);
    *body = cursor_over(data, data ? (size_t)size : 0);
    return id;
}

// Sections come in order of id. Passes over those of later releases, and yields an empty body for
// one that is absent.
static struct cursor seek_section(struct cursor *encoding, uint64_t wanted) {
    while (cursor_left(encoding) > 0) {
        struct cursor rest = *encoding, body;
        uint64_t id = codec_next_section(&rest, &body);
        if (id > wanted && !rest.failed)
            break;
        *encoding = rest;
        if (id == wanted)
            return body;
    }
    return cursor_over(NULL, 0);
}

static int decode_stream(struct cursor body, struct chunk_stream *stream) {
    stream->id = cursor_varint(&body);
    stream->first_sample = cursor_varint(&body);
    stream->wall_offset_ns = (int64_t)cursor_varint(&body);
    stream->period = cursor_varint(&body);
    stream->kind = (uint32_t)cursor_varint(&body);
    stream->untimed = cursor_varint(&body) != 0;
    snprintf(stream->name, sizeof stream->name, "%s", cursor_string(&body));
    return body.failed ? -EBADMSG : 0;
}

static int decode_counts(struct cursor body, struct chunk *chunk, size_t encoding_bytes) {
    for (enum chunk_table table = 0; table < CHUNK_TABLES; table++) {
        uint64_t count = cursor_varint(&body);
        if (body.failed || count > encoding_bytes ||
            count + chunk_count(chunk, table) > CHUNK_MAX_ROWS)
            return -EBADMSG;
        encoding_bytes -= (size_t)count;
        if (table_extend(&chunk->tables[table], (uint32_t)count) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_strings(struct cursor body, struct strings *strings) {
    while (cursor_left(&body) > 0) {
        const char *text = cursor_string(&body);
        size_t length = strlen(text);
        if (body.failed || length > CHUNK_MAX_STRING_BYTES || strings->count >= CHUNK_MAX_ROWS)
            return -EBADMSG;
        if (strings_append(strings, text, length) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_column(struct cursor *encoding, struct chunk *chunk, const struct column *column,
                         uint32_t first_row) {
    struct cursor lanes[LANES];
    size_t size = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        lanes[lane] = seek_section(encoding, (size_t)column->id * LANES + lane);
        size += cursor_left(&lanes[lane]);
    }
    if (size == 0 && !is_required(column))
        return 0;
    int r = code_column((struct coder){.reading = true, .in = lanes}, chunk, *column, first_row);
    for (size_t lane = 0; lane < LANES && r == 0; lane++)
        if (lanes[lane].failed || cursor_left(&lanes[lane]) > 0)
            r = -EBADMSG;
    return r;
}

static int check_depths(const struct chunk *chunk) {
    uint32_t count = chunk_count(chunk, CHUNK_STACKS);
    CLEANUP(freep) uint16_t *depths = calloc(count, sizeof *depths);
    if (!depths)
        return -ENOMEM;
    for (uint32_t row = 1; row < count; row++) {
        depths[row] = depths[chunk_stacks(chunk)[row].parent] + 1;
        if (depths[row] > CHUNK_MAX_DEPTH)
            return -EBADMSG;
    }
    return 0;
}

int codec_decode(struct chunk *chunk, const void *data, size_t size) {
    struct cursor encoding = cursor_over(data, size);
    const struct chunk_position before = chunk_position(chunk);
    const size_t text_bytes = chunk->strings.text.size;
    const struct chunk_stream stream = chunk->stream;

    int r = decode_stream(seek_section(&encoding, SECTION_STREAM), &chunk->stream);
    if (r == 0)
        r = decode_counts(seek_section(&encoding, SECTION_COUNTS), chunk, size);
    if (r == 0)
        r = decode_strings(seek_section(&encoding, SECTION_STRINGS), &chunk->strings);
    for (size_t i = 0; i < chunk_column_count && r == 0; i++)
        r = decode_column(&encoding, chunk, &chunk_columns[i], before.rows[chunk_columns[i].table]);
    if (r == 0)
        r = encoding.failed ? -EBADMSG : check_depths(chunk);
    if (r < 0) {
        chunk->stream = stream;
        chunk->strings.count = before.strings;
        chunk->strings.text.size = text_bytes;
        for (enum chunk_table table = 0; table < CHUNK_TABLES; table++)
            chunk->tables[table].count = before.rows[table];
    }
    return r;
}
