// Unwind expressions and the walker, on any rules, registers and stack, for every architecture.
#include "core/unwind/walk.h"
#include "tests/fuzz/fuzz.h"

#define RULES 4
#define EXPRESSIONS 2
#define CHAIN_LENGTH 4

struct program {
    struct rule rules[RULES];
    size_t visits;
};

// Small numbers are what leads into the stack copy.
static uint64_t take_number(struct cursor *input) {
    int8_t small = (int8_t)fuzz_byte(input);
    return small == INT8_MIN ? cursor_u64(input) : (uint64_t)small;
}

static void add_expression(struct cursor *input, struct rulebook *book) {
    struct expression expression = {fuzz_byte(input) % (EXPRESSION_MAX_OPERATIONS + 1U)};
    for (size_t i = 0; i < expression.count; i++)
        expression.operations[i] =
            (struct operation){fuzz_byte(input), take_number(input), take_number(input)};
    REQUIRE(table_append(&book->expressions, &expression) >= 0);
}

// Register and expression numbers are in range, as cfi.c leaves them. The rest is free.
static struct rule take_rule(struct cursor *input, const struct arch *arch) {
    struct rule rule = {fuzz_byte(input), fuzz_byte(input), fuzz_byte(input) % ARCH_REGISTERS,
                        fuzz_byte(input) % (RULE_MAX_STEPS + 1), (int32_t)take_number(input)};
    if (rule.flags & RULE_CFA_EXPRESSION)
        rule.cfa_operand &= EXPRESSIONS - 1;
    for (struct step *step = rule.steps; step < rule.steps + rule.step_count; step++) {
        *step =
            (struct step){fuzz_byte(input) % ARCH_REGISTERS,
                          fuzz_byte(input) % (STEP_EXPRESSION + 1), (int32_t)take_number(input)};
        if (step->kind == STEP_AT_EXPRESSION || step->kind == STEP_EXPRESSION)
            step->operand &= EXPRESSIONS - 1;
    }
    rule_mark_frame_record(&rule, arch);
    return rule;
}

static struct walk_site visit(void *context, uint64_t address, bool is_call UNUSED,
                              bool is_guess UNUSED) {
    struct program *program = context;
    size_t number = address % (RULES + 1);
    REQUIRE(++program->visits <= WALK_MAX_DEPTH);
    return number < RULES ? (struct walk_site){&program->rules[number], .in_glibc = address & 8}
                          : (struct walk_site){NULL, TRUNCATION_NO_MAPPING};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct arch *const arches[] = {&arch_x86_64, &arch_i386, &arch_aarch64,
                                                &arch_riscv64, &arch_csky};
    struct cursor input = cursor_over(data, size);
    const struct arch *arch = arches[fuzz_byte(&input) % ARRAY_SIZE(arches)];
    CLEANUP(rulebook_release) struct rulebook book = RULEBOOK_INIT;
    struct program program = {.visits = 0};
    uint64_t registers[ARCH_MAX_SLOTS], chain[CHAIN_LENGTH];
    for (size_t i = 0; i < EXPRESSIONS; i++)
        add_expression(&input, &book);
    for (size_t i = 0; i < RULES; i++)
        program.rules[i] = take_rule(&input, arch);
    for (size_t i = 0; i < arch->perf_slots.count; i++)
        registers[i] = take_number(&input);
    for (size_t i = 0; i < CHAIN_LENGTH; i++)
        chain[i] = take_number(&input);
    CLEANUP(freep) uint8_t *stack = fuzz_copy(input.at, cursor_left(&input));
    struct roots roots = {0};
    struct walk_sample sample = {arch,  registers,    stack, cursor_left(&input),
                                 chain, CHAIN_LENGTH, &roots};
    // The second walk has what the first one learnt, and less of the stack.
    for (int round = 0; round < 2; round++, sample.stack_bytes /= 2, program.visits = 0)
        REQUIRE(walk_stack(&(struct walker){&book, visit, &program}, &sample) <= TRUNCATION_DEPTH);
    return 0;
}
