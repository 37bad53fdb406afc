// An ELF file while it is being read. It is read, never mapped: truncation then gives an error and
// not SIGBUS, and nothing is left that would keep its mount busy.
#pragma once

#include "arch/arch.h"
#include "core/base/buffer.h"

#include <gelf.h>

#define ELF_MAX_SECTION_BYTES (256 * MIB)
#define ELF_MAX_BUILD_ID_BYTES 64

struct elf_file {
    Elf *elf;
    GElf_Ehdr header;
    const struct arch *arch; // NULL if there is no table for it.
};

struct build_id {
    char hex[2 * ELF_MAX_BUILD_ID_BYTES + 1];
};

// Neither takes ownership. -ENOEXEC if it is no little-endian ELF file.
int elf_file_open(struct elf_file *file, int fd);
int elf_file_open_memory(struct elf_file *file, void *data, size_t size);
void elf_file_release(struct elf_file *file);

// The first section of this type with this name, or with any if NAME is NULL.
Elf_Scn *elf_file_find(const struct elf_file *file, const char *name, uint32_t type,
                       GElf_Shdr *header);
// Its contents, decompressed, owned by the file. NULL if absent, damaged or past the limit.
Elf_Data *elf_file_read(Elf_Scn *section);
Elf_Data *elf_file_read_named(const struct elf_file *file, const char *name, GElf_Shdr *header);
Elf_Data *elf_file_read_range(const struct elf_file *file, uint64_t offset, uint64_t size,
                              Elf_Type type);

// Steps through the program headers of one type. Start with *INDEX 0.
bool elf_file_next_segment(const struct elf_file *file, uint32_t type, size_t *index,
                           GElf_Phdr *segment);

// Empty if it has none.
struct build_id elf_file_build_id(const struct elf_file *file);

// The string at OFFSET of a string table, or "".
const char *elf_string(const Elf_Data *strings, size_t offset);
