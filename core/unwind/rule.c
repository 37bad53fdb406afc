#include "core/unwind/rule.h"

void rulebook_release(struct rulebook *book) {
    table_release(&book->rules);
    table_release(&book->expressions);
}

struct rule rule_fixed_frame(const struct arch *arch, int32_t frame_bytes) {
    struct rule rule = {.cfa_register = arch->sp, .ra = arch->ra, .cfa_operand = frame_bytes};
    if (arch->call_pushes_ra) {
        rule.cfa_operand += arch->word_bytes;
        rule.steps[rule.step_count++] = (struct step){arch->ra, STEP_AT_CFA, -arch->word_bytes};
    }
    return rule;
}

struct rule rule_frame_pointer(const struct arch *arch) {
    int32_t end = arch->record_ra_offset + arch->word_bytes;
    return (struct rule){
        .flags = RULE_GUESS | RULE_FRAME_RECORD,
        .cfa_register = arch->fp,
        .ra = arch->ra,
        .step_count = 2,
        .cfa_operand = end,
        .steps = {{arch->ra, STEP_AT_CFA, arch->record_ra_offset - end},
                  {arch->fp, STEP_AT_CFA, arch->record_fp_offset - end}},
    };
}

const struct step *rule_find_slot(const struct rule *rule, unsigned target) {
    for (size_t i = 0; i < rule->step_count; i++)
        if (rule->steps[i].target == target && rule->steps[i].kind == STEP_AT_CFA)
            return &rule->steps[i];
    return NULL;
}

void rule_mark_frame_record(struct rule *rule, const struct arch *arch) {
    const struct step *fp = rule_find_slot(rule, arch->fp), *ra = rule_find_slot(rule, rule->ra);
    if (!fp || !ra || (rule->flags & (RULE_SIGNAL | RULE_CFA_EXPRESSION)) ||
        (int64_t)ra->operand - fp->operand != arch->record_ra_offset - arch->record_fp_offset)
        return;
    // Where records float, the ABI reserves fp for them. Elsewhere it may be saved as any other
    // register is, and only a CFA that is based on it is proof.
    if (rule->cfa_register == arch->fp
            ? (int64_t)rule->cfa_operand + fp->operand == arch->record_fp_offset
            : arch->record_floats)
        rule->flags |= RULE_FRAME_RECORD;
}
