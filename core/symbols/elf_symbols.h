// The places in an ELF file that hold function names. Each adds to SYMBOLS, and returns 1 if the
// file has that source, 0 if not, or -errno.
#pragma once

#include "core/symbols/elf_file.h"
#include "core/symbols/symbols.h"

// TYPE is SHT_SYMTAB or SHT_DYNSYM.
int elf_symbols_add_table(const struct elf_file *file, uint32_t type, struct symbols *symbols);

// MiniDebugInfo: a symbol table in an xz-compressed ELF file in .gnu_debugdata.
int elf_symbols_add_minidebuginfo(const struct elf_file *file, struct symbols *symbols);

// A NAME@plt of RANK_STUB for each stub whose target is certain.
int elf_symbols_add_stubs(const struct elf_file *file, struct symbols *symbols);
