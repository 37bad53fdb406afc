// A stopped thread as the unwinder sees it: registers, and a copy of the top of its stack.
#pragma once

#include "core/unwind/rule.h"

struct registers {
    uint64_t pc;
    uint64_t known; // A bit for each DWARF number.
    uint64_t values[ARCH_REGISTERS];
};

struct stack_copy {
    const uint8_t *data;
    uint64_t address;
    size_t size;
    size_t word_bytes;
};

static inline bool registers_get(const struct registers *registers, uint64_t number,
                                 uint64_t *value) {
    if (number >= ARCH_REGISTERS || !(registers->known & ARCH_BIT(number)))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void registers_set(struct registers *registers, int number, uint64_t value) {
    if (number == ARCH_PC) {
        registers->pc = value;
    } else {
        registers->values[number] = value;
        registers->known |= ARCH_BIT(number);
    }
}

static inline bool stack_read(const struct stack_copy *stack, uint64_t address, uint64_t *value) {
    uint64_t offset = address - stack->address;
    if (offset >= stack->size || stack->size - offset < stack->word_bytes)
        return false;
    if (stack->word_bytes == 8) {
        memcpy(value, stack->data + offset, 8);
    } else {
        uint32_t word;
        memcpy(&word, stack->data + offset, 4);
        *value = word;
    }
    return true;
}

// Runs a DWARF expression, for the operators that real unwind tables use. CFA is NULL while the CFA
// itself is being computed. -EFAULT for memory outside the copy, -EINVAL for anything else.
int expression_evaluate(const struct expression *expression, const struct arch *arch,
                        const struct registers *registers, const struct stack_copy *stack,
                        const uint64_t *cfa, uint64_t *result);
