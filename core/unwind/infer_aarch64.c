// The kernel's aarch64 vDSO has no tables, and its functions keep no frame record either.
#include "core/unwind/infer.h"

#define MAX_LEAF_INSTRUCTIONS 1024
#define RET 0xd65f03c0
#define AUTIASP 0xd50323bf
#define AUTIBSP 0xd50323ff

// Encodings from the Arm architecture reference manual. Register 31 is sp in these.
static bool may_make_frame(uint32_t instruction) {
    static const struct {
        uint32_t mask;
        uint32_t bits;
    } kinds[] = {
        {0x3f00001f, 0x1100001f}, // add or sub of an immediate, to sp
        {0x3fe0001f, 0x0b20001f}, // add or sub of a register, to sp
        {0x7f80001f, 0x1200001f}, // and of an immediate, to sp
        {0xffa0f81f, 0x0420501f}, // addvl or addpl, to sp
        {0x0a0003e0, 0x080003e0}, // any load or store through sp
        {0xfc000000, 0x94000000}, // bl
        {0xfeff0000, 0xd63f0000}, // blr, with or without authentication
    };
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if ((instruction & kinds[i].mask) == kinds[i].bits)
            return true;
    return false;
}

// There is no red zone, so code that returns and never touches sp has saved nothing.
static bool is_leaf(const struct infer_code *code) {
    uint64_t start = code->function_start;
    uint32_t instructions[MAX_LEAF_INSTRUCTIONS];
    uint64_t count = (code->function_end - start) / sizeof *instructions;
    bool returns = false;
    if (count > MAX_LEAF_INSTRUCTIONS ||
        !code->read(code->context, start, instructions, (size_t)count * sizeof *instructions))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (may_make_frame(instructions[i]))
            return false;
        returns |= instructions[i] == RET;
    }
    return returns;
}

int infer_aarch64_rule(const struct infer_code *code, uint64_t offset, struct rule *rule) {
    uint32_t next[2] = {0};
    (void)code->read(code->context, offset, next, sizeof next);
    bool is_returning =
        next[0] == RET || ((next[0] == AUTIASP || next[0] == AUTIBSP) && next[1] == RET);
    if (!is_returning && (code->function_end == 0 || !is_leaf(code)))
        return -ENOENT;
    *rule = rule_fixed_frame(&arch_aarch64, 0);
    return 0;
}
