// Named address ranges, sorted once and searched by halving.
#pragma once

#include "core/base/buffer.h"

struct symbol {
    uint64_t start;
    uint32_t size;
    uint32_t name : 30; // An offset into `names`.
    uint32_t rank : 2;
};

// Among equally plain names for one address, the lower rank wins.
enum symbol_rank {
    RANK_GLOBAL,
    RANK_WEAK,
    RANK_LOCAL,
    RANK_STUB
};

struct symbols {
    struct symbol *items;
    size_t count;
    size_t capacity;
    struct buffer names;
};

void symbols_release(struct symbols *symbols);
size_t symbols_memory_bytes(const struct symbols *symbols);

int symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, enum symbol_rank rank,
                const char *name, size_t name_length);

// Sorts, and keeps one name for each address. Call it after the last symbols_add.
void symbols_finish(struct symbols *symbols);

// The symbol whose range holds the address, or NULL. Never a neighbour.
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);

bool symbols_has_name(const struct symbols *symbols, const char *name);

static inline const char *symbols_name(const struct symbols *symbols, const struct symbol *symbol) {
    return (const char *)symbols->names.data + symbol->name;
}
