#include "core/unwind/x86_path.h"

struct path x86_path_begin(uint64_t offset) {
    struct path path = {.offset = offset};
    for (int number = 0; number < GENERAL_REGISTERS; number++)
        path.registers[number] = (struct value){SUM, number, 0};
    return path;
}

static int dwarf_number(ZydisRegister reg) {
    static const int8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15
               ? numbers[reg - ZYDIS_REGISTER_RAX]
               : -1;
}

// The same for any part of a register, such as eax or al.
static int enclosing_number(ZydisRegister reg) {
    return dwarf_number(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg));
}

static struct value plus(struct value value, int64_t offset) {
    return value.kind == SUM ? (struct value){SUM, value.base, value.offset + offset}
                             : (struct value){0};
}

static struct value address_of(const struct path *path, const ZydisDecodedOperand *operand) {
    int base = dwarf_number(operand->mem.base);
    if (base < 0 || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment >= ZYDIS_REGISTER_FS)
        return (struct value){0};
    return plus(path->registers[base], operand->mem.disp.value);
}

struct value x86_path_load(const struct path *path, struct value address) {
    for (size_t i = MIN(path->store_count, MAX_STORES); i-- > 0;)
        if (is_same(path->stored_at[i], address))
            return path->stored[i];
    return address.kind == SUM ? (struct value){LOADED, address.base, address.offset}
                               : (struct value){0};
}

// Only what a return can depend on is worth remembering: pushes, and saved registers.
static bool store(struct path *path, struct value address, struct value value) {
    size_t i = 0;
    while (i < path->store_count && !is_same(path->stored_at[i], address))
        i++;
    if (address.kind != SUM || i == MAX_STORES)
        return address.kind != SUM;
    path->stored_at[i] = address;
    path->stored[i] = value;
    path->store_count = MAX(path->store_count, i + 1);
    return true;
}

static struct value read_operand(const struct path *path, const ZydisDecodedOperand *operand) {
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == 8 * WORD)
        return x86_path_load(path, address_of(path, operand));
    int number =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? dwarf_number(operand->reg.value) : -1;
    return number < 0 ? (struct value){0} : path->registers[number];
}

static void clobber(struct path *path, const ZydisDecodedOperand *operands, size_t count) {
    for (const ZydisDecodedOperand *operand = operands; operand < operands + count; operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        int number = enclosing_number(operand->reg.value);
        if (number >= 0)
            path->registers[number] = (struct value){0};
    }
}

static struct value pop(struct path *path) {
    struct value value = x86_path_load(path, path->registers[RSP]);
    path->registers[RSP] = plus(path->registers[RSP], WORD);
    return value;
}

static bool is_callee_saved(struct value value) {
    return value.kind == SUM && value.offset == 0 &&
           (arch_x86_64.callee_saved & ARCH_BIT(value.base));
}

static bool holds_callers_value(const struct path *path, ZydisRegister reg) {
    int number = enclosing_number(reg);
    return number >= 0 && is_callee_saved(path->registers[number]);
}

void x86_path_note_uses(struct path *path, const ZydisDecodedInstruction *instruction,
                        const ZydisDecodedOperand *operands) {
    bool is_saving = instruction->mnemonic == ZYDIS_MNEMONIC_PUSH ||
                     (instruction->mnemonic == ZYDIS_MNEMONIC_MOV &&
                      operands->type == ZYDIS_OPERAND_TYPE_MEMORY);
    for (size_t i = 0; i < instruction->operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            path->uses_callee_saved |= holds_callers_value(path, operand->mem.base) ||
                                       holds_callers_value(path, operand->mem.index);
        // In `xor %ebx,%ebx` and the like, the old value plays no part.
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && !is_saving && i > 0 &&
                 operand->reg.value != operands->reg.value)
            path->uses_callee_saved |= holds_callers_value(path, operand->reg.value);
    }
}

void x86_path_pass_call(struct path *path) {
    if (path->sp_at_call.kind == UNKNOWN)
        path->sp_at_call = path->registers[RSP];
    for (int number = 0; number < GENERAL_REGISTERS; number++)
        if (number != RSP && !(arch_x86_64.callee_saved & ARCH_BIT(number)))
            path->registers[number] = (struct value){0};
    path->after_call = true;
}

bool x86_path_execute(struct path *path, const ZydisDecodedInstruction *instruction,
                      const ZydisDecodedOperand *operands) {
    const ZydisDecodedOperand *target = &operands[0], *source = &operands[1];
    struct value result = {0};
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        result = read_operand(path, target);
        path->registers[RSP] = plus(path->registers[RSP], -WORD);
        return store(path, path->registers[RSP], result);
    case ZYDIS_MNEMONIC_LEAVE:
        path->registers[RSP] = path->registers[RBP];
        path->registers[RBP] = pop(path);
        return true;
    case ZYDIS_MNEMONIC_CALL:
        x86_path_pass_call(path);
        return true;
    case ZYDIS_MNEMONIC_POP:
        result = pop(path);
        break;
    case ZYDIS_MNEMONIC_MOV:
        result = read_operand(path, source);
        if (target->type == ZYDIS_OPERAND_TYPE_MEMORY && is_callee_saved(result))
            return store(path, address_of(path, target), result);
        break;
    case ZYDIS_MNEMONIC_LEA:
        result = address_of(path, source);
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            result = plus(read_operand(path, target), instruction->mnemonic == ZYDIS_MNEMONIC_ADD
                                                          ? source->imm.value.s
                                                          : -source->imm.value.s);
        break;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2:
        return false;
    default:
        break;
    }
    bool is_pop = instruction->mnemonic == ZYDIS_MNEMONIC_POP;
    clobber(path, operands, is_pop ? 1 : instruction->operand_count);
    if (result.kind != UNKNOWN && target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        dwarf_number(target->reg.value) >= 0)
        path->registers[dwarf_number(target->reg.value)] = result;
    return true;
}
