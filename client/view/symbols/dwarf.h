// Source lines and inlined calls from DWARF.
#pragma once

#include "client/view/support.h"

#include <elfutils/libdw.h>

#define MAX_INLINE_DEPTH 64

// The strings are the Dwarf's, and NULL where not known.
struct source_place {
    const char *function; // Perhaps mangled.
    const char *file;
    uint32_t line;
};

struct dwarf_index {
    Dwarf *dwarf;
    struct table units;
    struct table *functions; // For each unit, once it has been needed.
};

// FD is the descriptor behind ELF. False if the file has no usable DWARF.
bool dwarf_index_open(struct dwarf_index *index, Elf *elf, int fd);
void dwarf_index_release(struct dwarf_index *index);

// The function that holds the address, then each call inlined into it, with the line that each is
// at. Returns how many that is.
uint32_t dwarf_index_find(struct dwarf_index *index, uint64_t address,
                          struct source_place places[MAX_INLINE_DEPTH]);
