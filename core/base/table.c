#include "core/base/table.h"

#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_ROWS (UINT32_C(1) << 30)

// Keys come from strangers, so the seed is an address that they can't know.
static inline __attribute__((always_inline)) uint32_t hash_bytes(const void *data, size_t size) {
    return (uint32_t)XXH3_64bits_withSeed(data, size, (uintptr_t)&getauxval);
}

static size_t index_slots(const struct table_index *index) {
    return index->slots ? (size_t)index->mask + 1 : 0;
}

static void index_release(struct table_index *index) {
    free(index->slots);
    *index = (struct table_index){0};
}

static void index_clear(struct table_index *index) {
    if (index->used > 0)
        memset(index->slots, 0, index_slots(index) * sizeof *index->slots);
    index->used = 0;
}

static void index_insert(struct table_index *index, struct table_slot slot) {
    uint32_t at = slot.hash & index->mask;
    while (index->slots[at].row_plus_one != 0)
        at = (at + 1) & index->mask;
    index->slots[at] = slot;
    index->used++;
}

static int index_make_room(struct table_index *index) {
    size_t count = index_slots(index);
    if (index->used < count / 4 * 3)
        return 0;
    struct table_index grown = {.mask = (uint32_t)MAX(count * 2, 16) - 1};
    grown.slots = calloc((size_t)grown.mask + 1, sizeof *grown.slots);
    if (!grown.slots)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (index->slots[i].row_plus_one != 0)
            index_insert(&grown, index->slots[i]);
    free(index->slots);
    *index = grown;
    return 0;
}

// The next row with this hash, from slot *AT on, or -ENOENT.
static inline int index_next(const struct table_index *index, uint32_t hash, uint32_t *at) {
    while (index->slots) {
        struct table_slot slot = index->slots[(*at)++ & index->mask];
        if (slot.row_plus_one == 0)
            break;
        if (slot.hash == hash)
            return (int)(slot.row_plus_one - 1);
    }
    return -ENOENT;
}

void table_release(struct table *table) {
    free(TAKE(table->rows));
    table->count = 0;
    table->capacity = 0;
    index_release(&table->index);
}

void table_clear(struct table *table) {
    table->count = 0;
    index_clear(&table->index);
}

size_t table_memory_bytes(const struct table *table) {
    return table->capacity * table->row_bytes +
           index_slots(&table->index) * sizeof(struct table_slot);
}

static int table_make_room(struct table *table, uint32_t count) {
    size_t needed = (size_t)table->count + count;
    if (needed > MAX_ROWS)
        return -ENOMEM;
    if (needed <= table->capacity)
        return 0;
    return array_grow(&table->rows, &table->capacity, needed, table->row_bytes);
}

int table_extend(struct table *table, uint32_t count) {
    if (table_make_room(table, count) < 0)
        return -ENOMEM;
    if (count > 0)
        memset(table_row(table, table->count), 0, (size_t)count * table->row_bytes);
    table->count += count;
    return (int)(table->count - count);
}

int table_append(struct table *table, const void *row) {
    if (table_make_room(table, 1) < 0)
        return -ENOMEM;
    memcpy(table_row(table, table->count), row, table->row_bytes);
    return (int)table->count++;
}

// With a constant KEY_BYTES, hashing and comparing become a few instructions each.
static inline __attribute__((always_inline)) int
find_sized(const struct table *table, const void *key, size_t key_bytes, uint32_t *hash) {
    uint32_t at = *hash = hash_bytes(key, key_bytes);
    int row;
    do
        row = index_next(&table->index, *hash, &at);
    while (row >= 0 && memcmp(table_row(table, (uint32_t)row), key, key_bytes) != 0);
    return row;
}

static int find_row(const struct table *table, const void *key, uint32_t *hash) {
    if (table->key_bytes == 8)
        return find_sized(table, key, 8, hash);
    return table->key_bytes == 16 ? find_sized(table, key, 16, hash)
                                  : find_sized(table, key, table->key_bytes, hash);
}

int table_find(const struct table *table, const void *key) {
    return find_row(table, key, &(uint32_t){0});
}

int table_intern(struct table *table, const void *row) {
    uint32_t hash;
    int number = find_row(table, row, &hash);
    if (number >= 0)
        return number;
    if (index_make_room(&table->index) < 0)
        return -ENOMEM;
    number = table_append(table, row);
    if (number >= 0)
        index_insert(&table->index, (struct table_slot){hash, (uint32_t)number + 1});
    return number;
}

void strings_release(struct strings *strings) {
    buffer_release(&strings->text);
    free(strings->offsets);
    index_release(&strings->index);
    *strings = (struct strings){0};
}

void strings_clear(struct strings *strings) {
    buffer_clear(&strings->text);
    strings->count = 0;
    index_clear(&strings->index);
}

size_t strings_memory_bytes(const struct strings *strings) {
    return strings->text.capacity + strings->capacity * sizeof *strings->offsets +
           index_slots(&strings->index) * sizeof(struct table_slot);
}

int strings_append(struct strings *strings, const char *text, size_t length) {
    strings->text.failed = false;
    uint8_t *end = buffer_reserve(&strings->text, length + 1);
    if (!end || strings->count >= MAX_ROWS || strings->text.size > UINT32_MAX ||
        ARRAY_RESERVE(strings->offsets, strings->capacity, (size_t)strings->count + 1) < 0)
        return -ENOMEM;
    memcpy(end, text, length);
    end[length] = 0;
    strings->offsets[strings->count] = (uint32_t)strings->text.size;
    strings->text.size += length + 1;
    return (int)strings->count++;
}

static int find_string(const struct strings *strings, const char *text, uint32_t hash) {
    uint32_t at = hash;
    int id;
    do
        id = index_next(&strings->index, hash, &at);
    while (id >= 0 && !streq(strings_get(strings, (uint32_t)id), text));
    return id;
}

int strings_find(const struct strings *strings, const char *text) {
    return find_string(strings, text, hash_bytes(text, strlen(text)));
}

int strings_intern(struct strings *strings, const char *text) {
    size_t length = strlen(text);
    uint32_t hash = hash_bytes(text, length);
    int id = find_string(strings, text, hash);
    if (id >= 0)
        return id;
    if (index_make_room(&strings->index) < 0)
        return -ENOMEM;
    id = strings_append(strings, text, length);
    if (id >= 0)
        index_insert(&strings->index, (struct table_slot){hash, (uint32_t)id + 1});
    return id;
}
