#include "core/unwind/machine.h"

#include <dwarf.h>

// No operator pushes more than one value and none jumps, so this can't overflow.
struct values {
    uint64_t items[EXPRESSION_MAX_OPERATIONS];
    size_t count;
};

static int apply_binary(uint64_t code, uint64_t left, uint64_t right, uint64_t *result) {
    switch (code) {
    case DW_OP_plus:
        *result = left + right;
        return 0;
    case DW_OP_minus:
        *result = left - right;
        return 0;
    case DW_OP_mul:
        *result = left * right;
        return 0;
    case DW_OP_and:
        *result = left & right;
        return 0;
    case DW_OP_or:
        *result = left | right;
        return 0;
    case DW_OP_shl:
        *result = right < 64 ? left << right : 0;
        return 0;
    case DW_OP_shr:
        *result = right < 64 ? left >> right : 0;
        return 0;
    case DW_OP_ge:
        *result = (int64_t)left >= (int64_t)right;
        return 0;
    case DW_OP_lt:
        *result = (int64_t)left < (int64_t)right;
        return 0;
    default:
        return -EINVAL;
    }
}

static int apply_to_values(const struct operation *operation, const struct stack_copy *stack,
                           struct values *values) {
    if (values->count == 0)
        return -EINVAL;
    uint64_t *top = &values->items[values->count - 1];
    switch (operation->code) {
    case DW_OP_deref:
        return stack_read(stack, *top, top) ? 0 : -EFAULT;
    case DW_OP_plus_uconst:
        *top += operation->operand;
        return 0;
    case DW_OP_dup:
        values->items[values->count++] = *top;
        return 0;
    case DW_OP_drop:
        values->count--;
        return 0;
    default:
        if (--values->count == 0)
            return -EINVAL;
        return apply_binary(operation->code, top[-1], top[0], &top[-1]);
    }
}

static int push_register(const struct arch *arch, const struct registers *registers,
                         uint64_t number, uint64_t offset, struct values *values) {
    // On x86 the return-address column doubles as the pc, which PLT rules compute with.
    uint64_t value = registers->pc;
    if (!(arch->call_pushes_ra && number == arch->ra) && !registers_get(registers, number, &value))
        return -EINVAL;
    values->items[values->count++] = value + offset;
    return 0;
}

int expression_evaluate(const struct expression *expression, const struct arch *arch,
                        const struct registers *registers, const struct stack_copy *stack,
                        const uint64_t *cfa, uint64_t *result) {
    struct values values = {.count = 0};
    for (size_t i = 0; i < expression->count; i++) {
        const struct operation *operation = &expression->operations[i];
        uint64_t code = operation->code;
        int r = 0;
        if (code >= DW_OP_lit0 && code <= DW_OP_lit31)
            values.items[values.count++] = code - DW_OP_lit0;
        else if (code >= DW_OP_const1u && code <= DW_OP_consts)
            values.items[values.count++] = operation->operand;
        else if (code == DW_OP_call_frame_cfa && cfa)
            values.items[values.count++] = *cfa;
        else if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
            r = push_register(arch, registers, code - DW_OP_breg0, operation->operand, &values);
        else if (code == DW_OP_bregx)
            r = push_register(arch, registers, operation->operand, operation->operand2, &values);
        else
            r = apply_to_values(operation, stack, &values);
        if (r < 0)
            return r;
    }
    if (values.count == 0)
        return -EINVAL;
    *result = values.items[values.count - 1] & (arch->word_bytes == 8 ? UINT64_MAX : UINT32_MAX);
    return 0;
}
