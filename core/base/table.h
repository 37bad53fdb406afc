// Append-only tables whose rows are known by number, and that can find a row by its contents.
// These sit on the path of every stack frame, where a pointer-linked hash table costs several
// times the memory and the cache misses.
#pragma once

#include "core/base/buffer.h"

struct table_slot {
    uint32_t hash;
    uint32_t row_plus_one;
};

struct table_index {
    struct table_slot *slots;
    uint32_t mask;
    uint32_t used;
};

struct table {
    void *rows;
    uint32_t count;
    uint32_t row_bytes;
    uint32_t key_bytes; // A row's leading bytes identify it. They must hold no padding.
    size_t capacity;
    struct table_index index;
};

#define TABLE_OF(type) ((struct table){.row_bytes = sizeof(type), .key_bytes = sizeof(type)})
#define TABLE_KEYED(type, first_value_member)                                                      \
    ((struct table){.row_bytes = sizeof(type), .key_bytes = offsetof(type, first_value_member)})

// Frees the rows. The table stays usable, and empty.
void table_release(struct table *table);
// Empties the table and keeps its memory.
void table_clear(struct table *table);
size_t table_memory_bytes(const struct table *table);

// Valid until the next row is added.
static inline void *table_row(const struct table *table, uint32_t row) {
    return (uint8_t *)table->rows + (size_t)row * table->row_bytes;
}

// Adds COUNT zeroed rows that lookups will not find. The number of the first, or -ENOMEM.
int table_extend(struct table *table, uint32_t count);
// Adds a row that lookups will not find. Its number, or -ENOMEM.
int table_append(struct table *table, const void *row);
// The number of the row with this key, or -ENOENT.
int table_find(const struct table *table, const void *key);
// The number of the row with ROW's key, which is added if there is none, or -ENOMEM.
int table_intern(struct table *table, const void *row);

// The same for NUL-ended strings.
struct strings {
    struct buffer text;
    uint32_t *offsets;
    uint32_t count;
    size_t capacity;
    struct table_index index;
};

void strings_release(struct strings *strings);
void strings_clear(struct strings *strings);
size_t strings_memory_bytes(const struct strings *strings);
int strings_append(struct strings *strings, const char *text, size_t length);
int strings_find(const struct strings *strings, const char *text);
int strings_intern(struct strings *strings, const char *text);

// Valid until the next string is added.
static inline const char *strings_get(const struct strings *strings, uint32_t id) {
    return (const char *)strings->text.data + strings->offsets[id];
}
