#pragma once

#include "client/view/support.h"

#define INSTRUCTION_MAX_BYTES 16

// Appends the first instruction in CODE as "mov eax, 1 [b8 01 00 00 00]". MACHINE is ELF's EM_*.
void instruction_put(struct buffer *out, unsigned machine, const uint8_t *code, size_t size,
                     uint64_t address);
