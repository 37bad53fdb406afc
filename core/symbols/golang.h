// The function table that the Go runtime keeps for its own tracebacks, in the layout of Go 1.18 and
// later. It survives stripping, and gives both names and frame sizes.
#pragma once

#include "core/symbols/elf_file.h"
#include "core/symbols/symbols.h"
#include "core/unwind/rule.h"

struct golang;

// *GOLANG is left alone if the file has no such table. Adds the names to SYMBOLS, unless NULL.
int golang_load(const struct elf_file *file, struct symbols *symbols, struct golang **golang);
void golang_free(struct golang *golang);
size_t golang_memory_bytes(const struct golang *golang);

// -ENOENT outside Go code, -EINVAL where it has no usable rule.
int golang_find_rule(const struct golang *golang, uint64_t address, struct rule *rule);
