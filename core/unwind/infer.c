#include "core/unwind/infer.h"

#include <Zydis/Zydis.h>

#define MAX_INSTRUCTIONS 4096
#define MAX_STORES 12
#define WINDOW_BYTES 1024
#define WORD 8
#define CALL_ALIGNMENT 16

enum {
    RBP = 6,
    RSP = 7,
    GENERAL_REGISTERS = 16
};

// In terms of the registers as they were where the search began.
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
    struct value sp_at_call; // At the first call.
    struct value registers[GENERAL_REGISTERS];
    struct value stored_at[MAX_STORES];
    struct value stored[MAX_STORES];
    size_t store_count;
};

struct search {
    const struct infer_code *code;
    ZydisDecoder decoder;
    struct table visited;
    struct table branches; // struct path
    uint64_t window_offset;
    size_t window_bytes;
    uint8_t window[WINDOW_BYTES];
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static int dwarf_number(ZydisRegister reg) {
    static const int8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15
               ? numbers[reg - ZYDIS_REGISTER_RAX]
               : -1;
}

static struct value plus(struct value value, int64_t offset) {
    return value.kind == SUM ? (struct value){SUM, value.base, value.offset + offset}
                             : (struct value){0};
}

static bool is_same(struct value a, struct value b) {
    return a.kind == SUM && b.kind == SUM && a.base == b.base && a.offset == b.offset;
}

static struct value address_of(const struct path *path, const ZydisDecodedOperand *operand) {
    int base = dwarf_number(operand->mem.base);
    if (base < 0 || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment >= ZYDIS_REGISTER_FS)
        return (struct value){0};
    return plus(path->registers[base], operand->mem.disp.value);
}

static struct value load(const struct path *path, struct value address) {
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
        return load(path, address_of(path, operand));
    int number =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? dwarf_number(operand->reg.value) : -1;
    return number < 0 ? (struct value){0} : path->registers[number];
}

static void clobber(struct path *path, const ZydisDecodedOperand *operands, size_t count) {
    for (const ZydisDecodedOperand *operand = operands; operand < operands + count; operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        int number = dwarf_number(
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
        if (number >= 0)
            path->registers[number] = (struct value){0};
    }
}

static struct value pop(struct path *path) {
    struct value value = load(path, path->registers[RSP]);
    path->registers[RSP] = plus(path->registers[RSP], WORD);
    return value;
}

static bool is_callee_saved(struct value value) {
    return value.kind == SUM && value.offset == 0 &&
           (arch_x86_64.callee_saved & ARCH_BIT(value.base));
}

// For all but jumps and returns. False if the path can't be followed further.
static bool execute(const struct search *search, struct path *path) {
    const ZydisDecodedOperand *target = &search->operands[0], *source = &search->operands[1];
    struct value result = {0};
    switch (search->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        result = read_operand(path, target);
        path->registers[RSP] = plus(path->registers[RSP], -WORD);
        return store(path, path->registers[RSP], result);
    case ZYDIS_MNEMONIC_LEAVE:
        path->registers[RSP] = path->registers[RBP];
        path->registers[RBP] = pop(path);
        return true;
    case ZYDIS_MNEMONIC_CALL:
        if (path->sp_at_call.kind == UNKNOWN)
            path->sp_at_call = path->registers[RSP];
        for (int number = 0; number < GENERAL_REGISTERS; number++)
            if (number != RSP && !(arch_x86_64.callee_saved & ARCH_BIT(number)))
                path->registers[number] = (struct value){0};
        return path->after_call = true;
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
            result =
                plus(read_operand(path, target), search->instruction.mnemonic == ZYDIS_MNEMONIC_ADD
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
    bool is_pop = search->instruction.mnemonic == ZYDIS_MNEMONIC_POP;
    clobber(path, search->operands, is_pop ? 1 : search->instruction.operand_count);
    if (result.kind != UNKNOWN && target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        dwarf_number(target->reg.value) >= 0)
        path->registers[dwarf_number(target->reg.value)] = result;
    return true;
}

static bool make_rule(const struct path *path, struct rule *result) {
    struct value slot = path->registers[RSP];
    if (slot.kind != SUM || slot.offset < (slot.base == RSP ? 0 : -(INT32_MAX / 2)) ||
        slot.offset > INT32_MAX / 2 || load(path, slot).kind != LOADED ||
        load(path, slot).offset != slot.offset)
        return false;
    // After a call that never returns comes another function, whose pushes and pops cancel out.
    // That gives a frame of one word, which a function that makes calls can't have.
    int64_t cfa = slot.offset + WORD, frame_bytes = cfa - path->sp_at_call.offset;
    if (path->sp_at_call.kind == SUM && path->sp_at_call.base == slot.base &&
        (frame_bytes <= 0 || frame_bytes % CALL_ALIGNMENT != 0))
        return false;
    struct rule rule = rule_fixed_frame(&arch_x86_64, (int32_t)slot.offset);
    rule.flags = RULE_INFERRED;
    rule.cfa_register = (uint8_t)slot.base;
    for (int number = 0; number < GENERAL_REGISTERS; number++) {
        struct value value = path->registers[number];
        if (!(arch_x86_64.callee_saved & ARCH_BIT(number)) ||
            is_same(value, (struct value){SUM, number, 0}))
            continue;
        struct step step = {(uint16_t)number, STEP_REGISTER, ARCH_REGISTERS}; // Unknown.
        bool is_loaded = value.kind == LOADED && llabs(value.offset) < INT32_MAX / 2;
        if (is_loaded && value.base == slot.base)
            step = (struct step){step.target, STEP_AT_CFA, (int32_t)(value.offset - cfa)};
        else if (is_loaded && value.base == RBP)
            step = (struct step){step.target, STEP_AT_FP, (int32_t)value.offset};
        else if (number == RBP)
            return false;
        rule.steps[rule.step_count++] = step;
    }
    *result = rule;
    return true;
}

static bool decode(struct search *search, uint64_t offset) {
    const struct infer_code *code = search->code;
    if (offset < code->start || offset >= code->end || search->visited.count >= MAX_INSTRUCTIONS ||
        table_find(&search->visited, &offset) >= 0 || table_intern(&search->visited, &offset) < 0)
        return false;
    if (offset < search->window_offset || MIN(offset + ZYDIS_MAX_INSTRUCTION_LENGTH, code->end) >
                                              search->window_offset + search->window_bytes) {
        size_t size = (size_t)MIN(WINDOW_BYTES, code->end - offset);
        search->window_offset = offset;
        search->window_bytes = code->read(code->context, offset, search->window, size) ? size : 0;
    }
    size_t skipped = (size_t)(offset - search->window_offset);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&search->decoder, search->window + skipped,
                                               search->window_bytes - skipped, &search->instruction,
                                               search->operands));
}

// A computed jump may be a switch, unless it goes through the GOT or rbp has just been popped.
static bool is_tail_call(const struct path *path, const ZydisDecodedOperand *target) {
    struct value fp = path->registers[RBP];
    return (target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base == ZYDIS_REGISTER_RIP) ||
           (fp.kind == LOADED &&
            is_same((struct value){SUM, fp.base, fp.offset + WORD}, path->registers[RSP]));
}

static bool follow(struct search *search, struct path path, struct rule *rule) {
    const ZydisDecodedInstruction *instruction = &search->instruction;
    const ZydisDecodedOperand *target = &search->operands[0];
    while (decode(search, path.offset)) {
        ZydisInstructionCategory category = instruction->meta.category;
        bool is_padding = category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP ||
                          instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
        if (path.after_call && (is_padding || path.offset == search->code->function_end))
            return false;
        path.after_call = false;
        path.offset += instruction->length;
        if (category == ZYDIS_CATEGORY_RET)
            return instruction->mnemonic == ZYDIS_MNEMONIC_RET && make_rule(&path, rule);
        if (category != ZYDIS_CATEGORY_COND_BR && category != ZYDIS_CATEGORY_UNCOND_BR) {
            if (!execute(search, &path))
                return false;
            continue;
        }
        if (target->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return is_tail_call(&path, target) && make_rule(&path, rule);
        if (category == ZYDIS_CATEGORY_COND_BR)
            (void)table_append(&search->branches, &path);
        path.offset += target->imm.value.u;
    }
    return false;
}

int infer_x86_64_rule(const struct infer_code *code, uint64_t offset, bool after_call,
                      struct rule *rule) {
    struct search search = {code, .visited = TABLE_OF(uint64_t), .branches = TABLE_OF(struct path)};
    struct path first = {.offset = offset, .after_call = after_call};
    for (int number = 0; number < GENERAL_REGISTERS; number++)
        first.registers[number] = (struct value){SUM, number, 0};
    if (after_call)
        first.sp_at_call = first.registers[RSP];
    ZydisDecoderInit(&search.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    bool found = follow(&search, first, rule);
    while (search.branches.count > 0 && !found) {
        struct path next = *(struct path *)table_row(&search.branches, search.branches.count - 1);
        search.branches.count--;
        found = follow(&search, next, rule);
    }
    table_release(&search.visited);
    table_release(&search.branches);
    return found ? 0 : -ENOENT;
}
