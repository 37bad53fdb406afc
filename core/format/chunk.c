#include "core/format/chunk.h"

// A sample costs less the larger its chunk is, and a snapshot has to encode the open one.
#define FULL_RECORDS 32768
#define FULL_ROWS 200000
#define FULL_STRING_BYTES (4 * MIB)

static uint32_t reserved_rows(enum chunk_table table) {
    return table < CHUNK_SAMPLES;
}

struct chunk *chunk_new(void) {
    static const uint64_t zeros[8];
    CLEANUP(chunk_freep) struct chunk *chunk = calloc(1, sizeof *chunk);
    if (!chunk)
        return NULL;
    chunk->tables[CHUNK_MODULES] = TABLE_OF(struct chunk_module);
    chunk->tables[CHUNK_FRAMES] = TABLE_OF(struct chunk_frame);
    chunk->tables[CHUNK_STACKS] = TABLE_OF(struct chunk_stack);
    chunk->tables[CHUNK_THREADS] = TABLE_OF(struct chunk_thread);
    chunk->tables[CHUNK_SAMPLES] = TABLE_OF(struct chunk_sample);
    chunk->tables[CHUNK_NOTES] = TABLE_OF(struct chunk_note);
    if (strings_append(&chunk->strings, "", 0) < 0)
        return NULL;
    for (enum chunk_table table = 0; reserved_rows(table); table++)
        if (table_append(&chunk->tables[table], zeros) < 0)
            return NULL;
    return TAKE(chunk);
}

void chunk_free(struct chunk *chunk) {
    if (!chunk)
        return;
    strings_release(&chunk->strings);
    for (enum chunk_table table = 0; table < CHUNK_TABLES; table++)
        table_release(&chunk->tables[table]);
    free(chunk);
}

void chunk_clear(struct chunk *chunk) {
    // Row 0 goes back into memory that it had before, so this can't fail.
    strings_clear(&chunk->strings);
    (void)strings_append(&chunk->strings, "", 0);
    for (enum chunk_table table = 0; table < CHUNK_TABLES; table++) {
        table_clear(&chunk->tables[table]);
        (void)table_extend(&chunk->tables[table], reserved_rows(table));
    }
}

struct chunk_position chunk_position(const struct chunk *chunk) {
    struct chunk_position position = {.strings = chunk->strings.count};
    for (enum chunk_table table = 0; table < CHUNK_TABLES; table++)
        position.rows[table] = chunk_count(chunk, table);
    return position;
}

static uint64_t count_records(const struct chunk *chunk) {
    return (uint64_t)chunk_count(chunk, CHUNK_SAMPLES) + chunk_count(chunk, CHUNK_NOTES);
}

static uint64_t count_stack_rows(const struct chunk *chunk) {
    return (uint64_t)chunk_count(chunk, CHUNK_STACKS) - reserved_rows(CHUNK_STACKS) +
           chunk_count(chunk, CHUNK_FRAMES) - reserved_rows(CHUNK_FRAMES);
}

bool chunk_is_full(const struct chunk *chunk) {
    return count_records(chunk) >= FULL_RECORDS ||
           count_stack_rows(chunk) + chunk->strings.count >= FULL_ROWS ||
           chunk->strings.text.size >= FULL_STRING_BYTES;
}

bool chunk_is_within_limits(const struct chunk *chunk) {
    for (enum chunk_table table = 0; table < CHUNK_TABLES; table++)
        if (chunk_count(chunk, table) > CHUNK_MAX_ROWS)
            return false;
    return chunk->strings.count <= CHUNK_MAX_ROWS;
}

uint64_t chunk_estimate_bytes(const struct chunk *chunk) {
    return 4 * count_records(chunk) + 2 * count_stack_rows(chunk) + chunk->strings.text.size / 3;
}

bool chunk_span(const struct chunk *chunk, uint64_t *start_ns, uint64_t *end_ns) {
    uint64_t start = UINT64_MAX, end = 0;
    for (uint32_t i = 0; i < chunk_count(chunk, CHUNK_SAMPLES); i++) {
        start = MIN(start, chunk_samples(chunk)[i].time_ns);
        end = MAX(end, chunk_samples(chunk)[i].time_ns);
    }
    for (uint32_t i = 0; i < chunk_count(chunk, CHUNK_NOTES); i++) {
        const struct chunk_note *note = &chunk_notes(chunk)[i];
        start = MIN(start, note->time_ns);
        end = MAX(end, note->time_ns + note->duration_ns);
    }
    if (start > end)
        return false;
    *start_ns = start;
    *end_ns = end;
    return true;
}

int chunk_intern_string(struct chunk *chunk, const char *text) {
    char cut[CHUNK_MAX_STRING_BYTES + 1];
    if (!*text)
        return 0;
    if (strnlen(text, sizeof cut) == sizeof cut) {
        memcpy(cut, text, CHUNK_MAX_STRING_BYTES);
        cut[CHUNK_MAX_STRING_BYTES] = 0;
        text = cut;
    }
    return strings_intern(&chunk->strings, text);
}

int chunk_intern(struct chunk *chunk, enum chunk_table table, const void *row) {
    return table_intern(&chunk->tables[table], row);
}

const char *chunk_truncation_name(uint64_t truncation) {
    static const char *const names[] = {
        [TRUNCATION_NONE] = "complete",
        [TRUNCATION_STACK_COPY] = "stack copy ended",
        [TRUNCATION_NO_TABLES] = "no unwind tables",
        [TRUNCATION_NO_FILE] = "file not readable",
        [TRUNCATION_NO_MAPPING] = "mapping not known",
        [TRUNCATION_BAD_RULE] = "unusable unwind rule",
        [TRUNCATION_DEPTH] = "too deep",
        [TRUNCATION_OVERLOAD] = "recorder overloaded",
        [TRUNCATION_NOT_ASKED] = "call-graph=no",
        [TRUNCATION_OVER_BUDGET] = "over its budget",
    };
    return truncation < ARRAY_SIZE(names) ? names[truncation] : "unknown cause";
}
