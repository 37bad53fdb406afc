// What one path through x86_64 code does to the registers and the stack, without running it.
#pragma once

#include "core/unwind/rule.h"

#include <Zydis/Zydis.h>

#define MAX_STORES 12
#define WORD 8

enum {
    RBP = 6,
    RSP = 7,
    GENERAL_REGISTERS = 16
};

// In terms of the registers as they were where the path began.
struct value {
    enum {
        UNKNOWN,
        SUM,
        LOADED
    } kind; // base + offset, or the word that was stored there.
    int base;
    int64_t offset;
};

struct path {
    uint64_t offset;
    bool after_call;
    bool uses_callee_saved;  // For more than saving it, which no function does with its caller's.
    struct value sp_at_call; // At the first call.
    struct value registers[GENERAL_REGISTERS];
    struct value stored_at[MAX_STORES];
    struct value stored[MAX_STORES];
    size_t store_count;
};

static inline bool is_same(struct value a, struct value b) {
    return a.kind == SUM && b.kind == SUM && a.base == b.base && a.offset == b.offset;
}

struct path x86_path_begin(uint64_t offset);
void x86_path_pass_call(struct path *path);
// Sets `uses_callee_saved` if the instruction does. Call it before x86_path_execute.
void x86_path_note_uses(struct path *path, const ZydisDecodedInstruction *instruction,
                        const ZydisDecodedOperand *operands);
// For all but jumps and returns. False if the path can't be followed further.
bool x86_path_execute(struct path *path, const ZydisDecodedInstruction *instruction,
                      const ZydisDecodedOperand *operands);
struct value x86_path_load(const struct path *path, struct value address);
