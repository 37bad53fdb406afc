// A rule says how to get from the frame at one address to its caller. Rules are plain values
// without padding, interned in a rulebook, since thousands of addresses share each.
#pragma once

#include "arch/arch.h"
#include "core/base/table.h"

#define RULE_MAX_STEPS 15
#define EXPRESSION_MAX_OPERATIONS 16

enum step_kind {
    STEP_AT_CFA,        // Saved at CFA + operand.
    STEP_AT_FP,         // Saved at fp + operand.
    STEP_CFA_PLUS,      // Is CFA + operand.
    STEP_REGISTER,      // Held in register `operand`.
    STEP_AT_EXPRESSION, // Saved where expression `operand` says.
    STEP_EXPRESSION,    // Is what it says.
};

struct step {
    uint16_t target;
    uint16_t kind;
    int32_t operand;
};

enum {
    RULE_ROOT = 1,            // There is no caller.
    RULE_SIGNAL = 2,          // The caller was interrupted, so its pc is no return address.
    RULE_SIGCONTEXT = 4,      // No steps: the registers are in the kernel's signal frame.
    RULE_FRAME_RECORD = 8,    // fp points at this frame's record.
    RULE_GUESS = 16,          // From the frame-pointer convention, with no table behind it.
    RULE_INFERRED = 32,       // From reading the code, with no table behind it either.
    RULE_CFA_EXPRESSION = 64, // cfa_operand is an expression, not an offset from cfa_register.
    // The caller is on another stack, where fp points. Without RULE_FRAME_RECORD that record is the
    // caller's own, so its pc is not to be had.
    RULE_OTHER_STACK = 128,
};

// Callee-saved registers without a step keep their values.
struct rule {
    uint8_t flags;
    uint8_t cfa_register;
    uint8_t ra;
    uint8_t step_count;
    int32_t cfa_operand;
    struct step steps[RULE_MAX_STEPS];
};

struct operation {
    uint64_t code; // DW_OP_*
    uint64_t operand;
    uint64_t operand2;
};

struct expression {
    uint64_t count;
    struct operation operations[EXPRESSION_MAX_OPERATIONS];
};

struct rulebook {
    struct table rules;
    struct table expressions;
};

#define RULEBOOK_INIT ((struct rulebook){TABLE_OF(struct rule), TABLE_OF(struct expression)})

void rulebook_release(struct rulebook *book);

// For code that has not moved sp since it was called, or has moved it down by FRAME_BYTES.
struct rule rule_fixed_frame(const struct arch *arch, int32_t frame_bytes);
// For code that keeps a frame pointer.
struct rule rule_frame_pointer(const struct arch *arch);

// The rule's STEP_AT_CFA for this register, or NULL.
const struct step *rule_find_slot(const struct rule *rule, unsigned target);
// Sets RULE_FRAME_RECORD if the steps show one.
void rule_mark_frame_record(struct rule *rule, const struct arch *arch);
