#include "core/unwind/walk.h"

struct walk {
    const struct walker *walker;
    struct roots_trail trail;
    const struct walk_sample *sample;
    const struct arch *arch;
    struct stack_copy stack;
    struct registers registers;
    uint64_t first_fp;
    uint64_t floor;      // The stack below this has been walked.
    uint64_t ra_address; // Where the last step looked for a return address.
    bool is_call;        // Whether the pc is a return address.
    bool guessed;        // Whether no table vouches for the pc.
};

static int evaluate(const struct walk *walk, int32_t number, const uint64_t *cfa, uint64_t *value) {
    return expression_evaluate(table_row(&walk->walker->book->expressions, (uint32_t)number),
                               walk->arch, &walk->registers, &walk->stack, cfa, value);
}

static int find_cfa(const struct walk *walk, const struct rule *rule, uint64_t *cfa) {
    const struct arch *arch = walk->arch;
    if (rule->flags & RULE_CFA_EXPRESSION)
        return evaluate(walk, rule->cfa_operand, NULL, cfa);
    if (registers_get(&walk->registers, rule->cfa_register, cfa)) {
        *cfa += (uint64_t)(int64_t)rule->cfa_operand;
        return 0;
    }
    // After a floating record sp is unknown, but this frame's own record fixes the CFA.
    const struct step *slot = rule_find_slot(rule, arch->fp);
    if (slot && (rule->flags & RULE_FRAME_RECORD) &&
        registers_get(&walk->registers, arch->fp, cfa)) {
        *cfa += (uint64_t)(arch->record_fp_offset - (int64_t)slot->operand);
        return 0;
    }
    return -EINVAL;
}

static int recover(struct walk *walk, const struct rule *rule, struct step step, uint64_t cfa,
                   uint64_t *value) {
    uint64_t address = cfa + (uint64_t)(int64_t)step.operand;
    if (step.kind == STEP_AT_FP) {
        if (!registers_get(&walk->registers, walk->arch->fp, &address))
            return -EINVAL;
        address += (uint64_t)(int64_t)step.operand;
    } else if (step.kind != STEP_AT_CFA) {
        if (step.kind == STEP_CFA_PLUS) {
            *value = address;
            return 0;
        }
        if (step.kind == STEP_REGISTER)
            return registers_get(&walk->registers, (uint64_t)step.operand, value) ? 0 : -EINVAL;
        int r = evaluate(walk, step.operand, &cfa, step.kind == STEP_EXPRESSION ? value : &address);
        if (r < 0 || step.kind == STEP_EXPRESSION)
            return r;
    }
    if (step.target == rule->ra)
        walk->ra_address = address;
    if (stack_read(&walk->stack, address, value))
        return 0;
    // In an epilogue, GCC's tables still point at the slot that a register was just popped from.
    if (!walk->is_call && address < walk->stack.address && walk->stack.address - address <= 128 &&
        registers_get(&walk->registers, step.target, value))
        return 0;
    return -EFAULT;
}

static int step_through_sigcontext(struct walk *walk) {
    const struct arch *arch = walk->arch;
    uint64_t address, value;
    if (!registers_get(&walk->registers, arch->sp, &address)) {
        // The kernel puts a frame record after the signal frame, at a distance that varies.
        return -EINVAL;
    }
    address += arch->sigcontext_offset;
    for (size_t i = 0; i < arch->sigcontext.count; i++, address += arch->word_bytes) {
        if (!stack_read(&walk->stack, address, &value))
            return -EFAULT;
        registers_set(&walk->registers, arch->sigcontext.registers[i], value);
    }
    return 0;
}

// A table that finds its frame by a scratch register, as OpenSSL's assembly does, vouches that the
// callee leaves it alone.
static uint64_t kept_registers(const struct arch *arch, const struct rule *rule) {
    if (rule->flags & RULE_GUESS)
        return 0;
    return rule->flags & (RULE_SIGNAL | RULE_INFERRED) ? arch->callee_saved : ~ARCH_BIT(rule->ra);
}

static int step_by_rule(struct walk *walk, const struct rule *rule) {
    const struct arch *arch = walk->arch;
    struct registers *registers = &walk->registers;
    uint64_t cfa, values[RULE_MAX_STEPS];
    int r = find_cfa(walk, rule, &cfa);
    if (r < 0)
        return r;
    // Only a function that has called nothing can leave the stack where its caller had it.
    if (!(rule->flags & (RULE_SIGNAL | RULE_OTHER_STACK)) &&
        (cfa < walk->floor || (cfa == walk->floor && walk->is_call)))
        return -EINVAL;

    uint64_t known = registers->known & kept_registers(arch, rule), recovered = 0;
    if (!walk->is_call)
        known |= registers->known & ARCH_BIT(rule->ra);
    for (size_t i = 0; i < rule->step_count; i++) {
        struct step step = rule->steps[i];
        values[i] = 0;
        r = recover(walk, rule, step, cfa, &values[i]);
        if (r < 0 && step.target == rule->ra)
            return r;
        known &= ~ARCH_BIT(step.target);
        recovered |= r == 0 ? ARCH_BIT(step.target) : 0;
    }
    registers->known = known | recovered;
    if (!((rule->flags & RULE_GUESS) && arch->record_floats))
        registers_set(registers, arch->sp, cfa);
    for (size_t i = 0; i < rule->step_count; i++)
        registers->values[rule->steps[i].target] = values[i];
    if (!registers_get(registers, rule->ra, &registers->pc))
        return -EINVAL;
    registers->known &= ~ARCH_BIT(rule->ra);
    registers->pc &= arch->code_mask;
    walk->floor = cfa;
    return 0;
}

// Reports the frame at the pc. Returns its rule, or NULL and why the walk ends here.
static const struct rule *visit(struct walk *walk, enum truncation *ending) {
    if (walk->trail.depth == WALK_MAX_DEPTH) {
        *ending = TRUNCATION_DEPTH;
        return NULL;
    }
    struct walk_site site = walk->walker->visit(
        walk->walker->context, walk->registers.pc - walk->is_call, walk->is_call, walk->guessed);
    unsigned flags = site.rule ? site.rule->flags : 0;
    roots_trail_add(&walk->trail, (struct roots_frame){walk->registers.pc, walk->ra_address,
                                                       site.in_glibc, flags & RULE_SIGNAL});
    walk->ra_address = 0;
    if ((flags & RULE_ROOT) && walk->sample->roots)
        roots_learn(walk->sample->roots, &walk->trail);
    *ending = site.truncation;
    return flags & RULE_ROOT ? NULL : site.rule;
}

// Holds the place of a caller that is known to exist. Nothing is ever mapped at 0.
static void visit_unknown(struct walk *walk) {
    if (walk->trail.depth == WALK_MAX_DEPTH)
        return;
    walk->walker->visit(walk->walker->context, 0, false, false);
    roots_trail_add(&walk->trail, (struct roots_frame){0});
}

// Which entry of the kernel's chain was read from the address that the walk can't reach? Repeats
// the kernel's walk inside the copy, since under recursion equal values would prove nothing.
static size_t find_junction(const struct walk *walk) {
    uint64_t fp = walk->first_fp;
    for (size_t i = 1; i < walk->sample->chain_length; i++) {
        if (fp + (uint64_t)(int64_t)walk->arch->record_ra_offset == walk->ra_address)
            return i;
        if (!stack_read(&walk->stack, fp + (uint64_t)(int64_t)walk->arch->record_fp_offset, &fp))
            break;
    }
    return SIZE_MAX;
}

// Carries on from the last frame, if that is where glibc started the process or thread.
static enum truncation follow_roots(struct walk *walk, enum truncation ending) {
    const struct roots *roots = walk->sample->roots;
    const uint64_t *pc = roots ? roots_find(roots, walk->registers.pc, walk->ra_address) : NULL;
    for (; pc && *pc != 0; pc++) {
        walk->registers.pc = *pc;
        enum truncation why;
        if (!visit(walk, &why))
            return why;
    }
    return ending;
}

static enum truncation follow_chain(struct walk *walk, enum truncation ending) {
    walk->is_call = walk->guessed = true;
    // The junction itself proves that its frame has a record. Those after it need their rules.
    for (size_t i = find_junction(walk); i < walk->sample->chain_length; i++) {
        walk->registers.pc = walk->sample->chain[i] & walk->arch->code_mask;
        const struct rule *rule = visit(walk, &ending);
        if (!rule)
            return ending;
        ending = TRUNCATION_STACK_COPY;
        if (!(rule->flags & RULE_FRAME_RECORD))
            break;
    }
    return follow_roots(walk, ending);
}

enum truncation walk_stack(const struct walker *walker, const struct walk_sample *sample) {
    const struct arch *arch = sample->arch;
    struct walk walk = {.walker = walker, .sample = sample, .arch = arch};
    uint64_t word_mask = arch->word_bytes == 8 ? UINT64_MAX : UINT32_MAX;
    for (size_t i = 0; i < arch->perf_slots.count; i++)
        registers_set(&walk.registers, arch->perf_slots.registers[i],
                      sample->registers[i] & word_mask);
    walk.floor = walk.registers.values[arch->sp];
    walk.first_fp = walk.registers.values[arch->fp];
    walk.stack =
        (struct stack_copy){sample->stack, walk.floor, sample->stack_bytes, arch->word_bytes};

    for (;;) {
        enum truncation ending;
        const struct rule *rule = visit(&walk, &ending);
        if (!rule)
            return ending;
        walk.guessed = rule->flags & (RULE_GUESS | RULE_INFERRED | RULE_OTHER_STACK);
        int r = rule->flags & RULE_SIGCONTEXT ? step_through_sigcontext(&walk)
                                              : step_by_rule(&walk, rule);
        if (r < 0 && r != -EFAULT)
            return walk.guessed ? TRUNCATION_NO_TABLES : TRUNCATION_BAD_RULE;
        unsigned flags = rule->flags;
        if ((flags & (RULE_OTHER_STACK | RULE_FRAME_RECORD)) == RULE_OTHER_STACK)
            visit_unknown(&walk);
        if (r == -EFAULT)
            return follow_chain(&walk,
                                flags & RULE_GUESS ? TRUNCATION_NO_TABLES : TRUNCATION_STACK_COPY);
        walk.is_call = !(flags & RULE_SIGNAL);
        if (!walk.is_call)
            walk.floor = walk.registers.values[arch->sp];
        if (walk.registers.pc == 0 && !walk.guessed)
            return TRUNCATION_NONE;
    }
}
