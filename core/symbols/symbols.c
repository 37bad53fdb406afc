#include "core/symbols/symbols.h"

#define MAX_NAME_OFFSET (UINT32_C(1) << 30)
#define MAX_NESTED 8 // Labels inside one assembly function.

void symbols_release(struct symbols *symbols) {
    free(symbols->items);
    buffer_release(&symbols->names);
    *symbols = (struct symbols){0};
}

size_t symbols_memory_bytes(const struct symbols *symbols) {
    return symbols->capacity * sizeof *symbols->items + symbols->names.capacity;
}

int symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, enum symbol_rank rank,
                const char *name, size_t name_length) {
    size_t offset = symbols->names.size;
    if (offset >= MAX_NAME_OFFSET)
        return -EFBIG;
    buffer_put(&symbols->names, name, name_length);
    buffer_put(&symbols->names, "", 1);
    if (symbols->names.failed ||
        ARRAY_RESERVE(symbols->items, symbols->capacity, symbols->count + 1) < 0)
        return -ENOMEM;
    symbols->items[symbols->count++] =
        (struct symbol){start, (uint32_t)MIN(size, UINT32_MAX), (uint32_t)offset, rank};
    return 0;
}

static int compare_starts(const void *left, const void *right) {
    const struct symbol *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

// The name that a programmer would have written: read, not __libc_read.
static bool is_better(const struct symbols *symbols, const struct symbol *a,
                      const struct symbol *b) {
    const char *name_a = symbols_name(symbols, a), *name_b = symbols_name(symbols, b);
    int order = COMPARE(a->size == 0, b->size == 0);
    order = order ?: COMPARE(strspn(name_a, "_"), strspn(name_b, "_"));
    order = order ?: COMPARE((int)a->rank, (int)b->rank);
    order = order ?: COMPARE(strlen(name_a), strlen(name_b));
    return (order ?: strcmp(name_a, name_b)) < 0;
}

void symbols_finish(struct symbols *symbols) {
    struct symbol *items = symbols->items;
    size_t kept = 1;
    if (symbols->count == 0)
        return;
    qsort(items, symbols->count, sizeof *items, compare_starts);
    for (size_t i = 1; i < symbols->count; i++) {
        if (items[i].start != items[kept - 1].start)
            items[kept++] = items[i];
        else if (is_better(symbols, &items[i], &items[kept - 1]))
            items[kept - 1] = items[i];
    }
    symbols->count = kept;
    if ((items = reallocarray(items, kept, sizeof *items))) {
        symbols->items = items;
        symbols->capacity = kept;
    }
    uint8_t *names = realloc(symbols->names.data, symbols->names.size);
    if (names) {
        symbols->names.data = names;
        symbols->names.capacity = symbols->names.size;
    }
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address) {
    size_t low = 0, high = symbols->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (symbols->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= MIN(low, MAX_NESTED); back++) {
        const struct symbol *symbol = &symbols->items[low - back];
        // A symbol without a size names its first byte alone.
        if (address - symbol->start < MAX(symbol->size, 1))
            return symbol;
    }
    return NULL;
}

bool symbols_has_name(const struct symbols *symbols, const char *name) {
    const char *text = (const char *)symbols->names.data;
    for (size_t at = 0; at < symbols->names.size; at += strlen(text + at) + 1)
        if (streq(text + at, name))
            return true;
    return false;
}
