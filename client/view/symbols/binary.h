// What this machine has of one build id: its code, its symbols and its DWARF, each perhaps absent.
#pragma once

#include "client/view/symbols/dwarf.h"
#include "client/view/symbols/locate.h"
#include "core/symbols/symbols.h"

struct binary {
    struct found_file code, debug;
    bool has_dwarf;
    bool code_asked_for;
    struct table segments;
    struct symbols symbols;
    struct dwarf_index dwarf;
};

struct binary *binary_new(struct locator *locator, const char *build_id, const char *path,
                          bool wants_dwarf);
void binary_free(struct binary *binary);

// Like dwarf_index_find, for a file offset, and with the symbol table's name where there is one.
uint32_t binary_find(struct binary *binary, uint64_t offset,
                     struct source_place places[MAX_INLINE_DEPTH]);
// Appends nothing if the code is neither here nor on a debuginfod server.
void binary_put_instruction(struct binary *binary, struct locator *locator, const char *build_id,
                            const char *path, uint64_t offset, struct buffer *out);
