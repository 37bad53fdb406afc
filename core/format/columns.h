// The columns of a chunk's tables: one constant list that drives encoding, decoding and copying.
#pragma once

#include "core/format/chunk.h"

// How a column's numbers are predicted. docs/format.md defines each.
enum coding {
    CODING_PLAIN,
    CODING_DELTA,
    CODING_BY_KEY,
    CODING_BY_CPU,
    CODING_OFFSET,
    CODING_PARENT,
    CODING_CALLEE,
    CODING_TIME,
};

// What a column refers to, besides an enum chunk_table.
enum {
    REFERS_TO_STRINGS = CHUNK_TABLES,
    REFERS_TO_NOTHING,
};

struct column {
    uint8_t id; // Its section's id. Never reused.
    uint8_t table;
    uint8_t offset;
    uint8_t bytes;
    uint8_t coding;
    uint8_t refers_to;
};

// In order of id. A column's coding depends only on columns before it.
extern const struct column chunk_columns[];
extern const size_t chunk_column_count;

static inline uint64_t column_get(const struct column *column, const void *row) {
    const void *field = (const uint8_t *)row + column->offset;
    return column->bytes == 8 ? *(const uint64_t *)field : *(const uint32_t *)field;
}

static inline void column_set(const struct column *column, void *row, uint64_t value) {
    void *field = (uint8_t *)row + column->offset;
    if (column->bytes == 8)
        *(uint64_t *)field = value;
    else
        *(uint32_t *)field = (uint32_t)value;
}
