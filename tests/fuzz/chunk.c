// A chunk's uncompressed bytes. What decodes must be safe to follow, and must encode again.
#include "core/format/codec.h"
#include "core/format/columns.h"
#include "tests/fuzz/fuzz.h"

static void check_references(const struct chunk *chunk) {
    for (const struct column *column = chunk_columns; column < chunk_columns + chunk_column_count;
         column++) {
        if (column->refers_to == REFERS_TO_NOTHING)
            continue;
        const struct table *table = &chunk->tables[column->table];
        uint32_t limit = column->refers_to == REFERS_TO_STRINGS
                             ? chunk->strings.count
                             : chunk_count(chunk, column->refers_to);
        for (uint32_t row = 0; row < table->count; row++)
            REQUIRE(column_get(column, table_row(table, row)) < limit);
    }
    for (uint32_t row = 1; row < chunk_count(chunk, CHUNK_STACKS); row++)
        REQUIRE(chunk_stacks(chunk)[row].parent < row);
}

static void check_round_trip(const struct chunk *chunk) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(chunk_freep) struct chunk *echo = chunk_new();
    REQUIRE(codec_encode(chunk, NULL, &bytes) == 0);
    REQUIRE(codec_decode(echo, bytes.data, bytes.size) == 0);
    for (enum chunk_table number = 0; number < CHUNK_TABLES; number++) {
        const struct table *table = &chunk->tables[number];
        REQUIRE(chunk_count(echo, number) == table->count);
        REQUIRE(table->count == 0 || memcmp(table->rows, echo->tables[number].rows,
                                            (size_t)table->count * table->row_bytes) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new(), *compact = chunk_new();
    if (codec_decode(chunk, data, size) < 0)
        return 0;
    check_references(chunk);
    check_round_trip(chunk);
    REQUIRE(chunk_compact(chunk, 0, compact) == 0);
    check_round_trip(compact);
    // The history's journal adds one piece to another.
    (void)codec_decode(chunk, data, size);
    check_references(chunk);
    return 0;
}
