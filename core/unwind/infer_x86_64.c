// Infers an unwind rule for x86_64 code that has no tables, by following its paths without running
// it. There are two searches: forwards from an address to a return, and, for code that never
// returns, from the function's start to a call's return address. Each gives a rule or none, and
// never guesses.
#include "core/unwind/infer.h"
#include "core/unwind/x86_path.h"

#define MAX_INSTRUCTIONS 4096
#define MAX_STARTS 32
#define WINDOW_BYTES 1024
#define CALL_ALIGNMENT 16
// How far back a nameless function may start. Decoding falls into step within a few instructions.
#define SWEEP_BYTES 2048
#define OUT_OF_STEP_BYTES 64

// Reads instructions. One reader serves all the paths and searches for a rule, so together they
// decode at most MAX_INSTRUCTIONS.
struct reader {
    const struct infer_code *code;
    size_t instructions_left;
    ZydisDecoder decoder;
    uint64_t window_offset;
    size_t window_bytes;
    uint8_t window[WINDOW_BYTES];
    ZydisDecodedInstruction instruction; // The last that was decoded.
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

// The paths that a search has yet to follow, and the instructions that it has been to.
struct search {
    struct table visited;
    struct table branches;   // struct path, a stack
    struct table past_calls; // struct path, a queue
    uint32_t calls_passed;
};

static void reader_init(struct reader *reader, const struct infer_code *code) {
    *reader = (struct reader){.code = code, .instructions_left = MAX_INSTRUCTIONS};
    ZydisDecoderInit(&reader->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

static struct search search_make(void) {
    return (struct search){.visited = TABLE_OF(uint64_t),
                           .branches = TABLE_OF(struct path),
                           .past_calls = TABLE_OF(struct path)};
}

static void search_release(struct search *search) {
    table_release(&search->visited);
    table_release(&search->branches);
    table_release(&search->past_calls);
}

static bool rule_at_return(const struct path *path, struct rule *result) {
    struct value slot = path->registers[RSP];
    if (slot.kind != SUM || slot.offset < (slot.base == RSP ? 0 : -(INT32_MAX / 2)) ||
        slot.offset > INT32_MAX / 2 || x86_path_load(path, slot).kind != LOADED ||
        x86_path_load(path, slot).offset != slot.offset)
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

static bool is_frame_of_a_caller(struct value sp) {
    return sp.kind == SUM && sp.base == RSP && sp.offset < 0 && sp.offset > -(INT32_MAX / 2) &&
           (WORD - sp.offset) % CALL_ALIGNMENT == 0;
}

static struct step find_saved(const struct path *path, int number) {
    for (size_t i = 0; i < path->store_count; i++) {
        struct value at = path->stored_at[i];
        if (is_same(path->stored[i], (struct value){SUM, number, 0}) && at.base == RSP &&
            at.offset < 0 && at.offset >= path->registers[RSP].offset)
            return (struct step){(uint16_t)number, STEP_AT_CFA, (int32_t)(at.offset - WORD)};
    }
    return (struct step){(uint16_t)number, STEP_REGISTER, ARCH_REGISTERS}; // Unknown.
}

// The stack is aligned at each call, and one word off where a function starts. So a path that began
// in the middle of a function, or in the one before, gives itself away. JIT runtimes' own code
// ignores alignment, so a start that no symbol vouches for must also act as a prologue does.
static bool rule_at_goal(const struct path *path, bool has_symbol, struct rule *result) {
    if (!path->after_call || !is_frame_of_a_caller(path->sp_at_call) ||
        !is_frame_of_a_caller(path->registers[RSP]))
        return false;
    struct rule rule = rule_fixed_frame(&arch_x86_64, (int32_t)-path->registers[RSP].offset);
    bool has_saved = false;
    rule.flags = RULE_INFERRED;
    for (int number = 0; number < GENERAL_REGISTERS; number++) {
        if (!(arch_x86_64.callee_saved & ARCH_BIT(number)))
            continue;
        struct step step = find_saved(path, number);
        has_saved |= step.kind == STEP_AT_CFA;
        if (step.kind == STEP_AT_CFA ||
            !is_same(path->registers[number], (struct value){SUM, number, 0}))
            rule.steps[rule.step_count++] = step;
    }
    if (!has_symbol && (!has_saved || path->uses_callee_saved))
        return false;
    *result = rule;
    return true;
}

static bool decode(struct reader *reader, uint64_t offset) {
    const struct infer_code *code = reader->code;
    if (offset < code->start || offset >= code->end || reader->instructions_left == 0)
        return false;
    reader->instructions_left--;
    if (offset < reader->window_offset || MIN(offset + ZYDIS_MAX_INSTRUCTION_LENGTH, code->end) >
                                              reader->window_offset + reader->window_bytes) {
        size_t size = (size_t)MIN(WINDOW_BYTES, code->end - offset);
        reader->window_offset = offset;
        reader->window_bytes = code->read(code->context, offset, reader->window, size) ? size : 0;
    }
    size_t skipped = (size_t)(offset - reader->window_offset);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&reader->decoder, reader->window + skipped,
                                               reader->window_bytes - skipped, &reader->instruction,
                                               reader->operands));
}

static bool is_new(struct search *search, uint64_t offset) {
    return table_find(&search->visited, &offset) < 0 &&
           table_intern(&search->visited, &offset) >= 0;
}

static bool is_padding(const ZydisDecodedInstruction *instruction) {
    return instruction->meta.category == ZYDIS_CATEGORY_NOP ||
           instruction->meta.category == ZYDIS_CATEGORY_WIDENOP;
}

// A computed jump may be a switch, unless it goes through the GOT or rbp has just been popped.
static bool is_tail_call(const struct path *path, const ZydisDecodedOperand *target) {
    struct value fp = path->registers[RBP];
    return (target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base == ZYDIS_REGISTER_RIP) ||
           (fp.kind == LOADED &&
            is_same((struct value){SUM, fp.base, fp.offset + WORD}, path->registers[RSP]));
}

static bool has_left_the_function(const struct reader *reader, const struct path *path) {
    return path->after_call &&
           (path->offset == reader->code->function_end || is_padding(&reader->instruction) ||
            reader->instruction.mnemonic == ZYDIS_MNEMONIC_ENDBR64);
}

static bool is_jump(const ZydisDecodedInstruction *instruction) {
    return instruction->meta.category == ZYDIS_CATEGORY_COND_BR ||
           instruction->meta.category == ZYDIS_CATEGORY_UNCOND_BR;
}

// Takes the jump just read, and leaves its other way for later. False if its target is computed.
static bool take_jump(struct search *search, const struct reader *reader, struct path *path) {
    const ZydisDecodedOperand *target = &reader->operands[0];
    if (target->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return false;
    if (reader->instruction.meta.category == ZYDIS_CATEGORY_COND_BR)
        (void)table_append(&search->branches, path);
    path->offset += target->imm.value.u;
    return true;
}

// Paths through the fewest calls come first: one that never returns leads into unrelated code.
static bool take_path(struct search *search, struct path *path) {
    if (search->branches.count > 0) {
        *path = *(struct path *)table_row(&search->branches, search->branches.count - 1);
        search->branches.count--;
    } else if (search->calls_passed < search->past_calls.count) {
        *path = *(struct path *)table_row(&search->past_calls, search->calls_passed++);
    } else {
        return false;
    }
    return true;
}

// Follows one path as far as its next call, and leaves the ways on for take_path.
static bool follow_to_return(struct search *search, struct reader *reader, struct path path,
                             bool trusts_tail_calls, struct rule *rule) {
    const ZydisDecodedInstruction *instruction = &reader->instruction;
    while (is_new(search, path.offset) && decode(reader, path.offset)) {
        if (has_left_the_function(reader, &path))
            return false;
        path.after_call = false;
        path.offset += instruction->length;
        if (instruction->meta.category == ZYDIS_CATEGORY_RET)
            return instruction->mnemonic == ZYDIS_MNEMONIC_RET && rule_at_return(&path, rule);
        if (is_jump(instruction)) {
            if (take_jump(search, reader, &path))
                continue;
            return trusts_tail_calls && is_tail_call(&path, &reader->operands[0]) &&
                   rule_at_return(&path, rule);
        }
        if (!x86_path_execute(&path, instruction, reader->operands))
            return false;
        if (path.after_call) {
            (void)table_append(&search->past_calls, &path);
            return false;
        }
    }
    return false;
}

static bool search_for_return(struct reader *reader, struct path path, bool trusts_tail_calls,
                              struct rule *rule) {
    CLEANUP(search_release) struct search search = search_make();
    while (!follow_to_return(&search, reader, path, trusts_tail_calls, rule))
        if (!take_path(&search, &path))
            return false;
    return true;
}

int infer_x86_64_rule(const struct infer_code *code, uint64_t offset, bool after_call,
                      struct rule *rule) {
    struct reader reader;
    reader_init(&reader, code);
    struct path first = x86_path_begin(offset);
    if (after_call)
        x86_path_pass_call(&first);
    return search_for_return(&reader, first, true, rule) ? 0 : -ENOENT;
}

// After the call just read. Without a symbol, what follows may be another function, unless the
// callee returns. Finding that out reads on, so the call is then no longer the reader's
// instruction.
static bool stays_in_the_function(struct reader *reader, uint64_t offset) {
    if (reader->code->function_end != 0)
        return offset != reader->code->function_end;
    if (reader->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return false;
    struct path callee = x86_path_begin(offset + reader->operands[0].imm.value.u);
    struct rule unused;
    // A tail call may lead to a function that never returns.
    return search_for_return(reader, callee, false, &unused);
}

// Follows one path as far as its next call, and leaves the ways on for take_path. True if it has
// reached GOAL.
static bool follow_to_goal(struct search *search, struct reader *reader, struct path *path,
                           uint64_t goal) {
    const ZydisDecodedInstruction *instruction = &reader->instruction;
    while (is_new(search, path->offset) && decode(reader, path->offset)) {
        path->after_call = false;
        path->offset += instruction->length;
        if (instruction->meta.category == ZYDIS_CATEGORY_RET)
            return false;
        if (is_jump(instruction)) {
            if (take_jump(search, reader, path))
                continue;
            return false;
        }
        x86_path_note_uses(path, instruction, reader->operands);
        if (!x86_path_execute(path, instruction, reader->operands))
            return false;
        if (path->offset == goal)
            return true;
        if (path->after_call) {
            if (stays_in_the_function(reader, path->offset))
                (void)table_append(&search->past_calls, path);
            return false;
        }
    }
    return false;
}

// The first path to reach GOAL decides.
static bool search_for_goal(struct reader *reader, uint64_t start, uint64_t goal,
                            struct rule *rule) {
    CLEANUP(search_release) struct search search = search_make();
    struct path path = x86_path_begin(start);
    while (!follow_to_goal(&search, reader, &path, goal))
        if (!take_path(&search, &path))
            return false;
    return rule_at_goal(&path, reader->code->function_start != 0, rule);
}

static bool may_end_a_function(const ZydisDecodedInstruction *instruction) {
    ZydisInstructionCategory category = instruction->meta.category;
    return category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_UNCOND_BR ||
           category == ZYDIS_CATEGORY_CALL || instruction->mnemonic == ZYDIS_MNEMONIC_HLT ||
           instruction->mnemonic == ZYDIS_MNEMONIC_INT3 ||
           instruction->mnemonic == ZYDIS_MNEMONIC_UD2;
}

// Counts the places where the goal's function might start, and keeps the last few in a ring.
static size_t find_starts(struct reader *reader, uint64_t goal, uint64_t starts[MAX_STARTS]) {
    uint64_t offset = goal - MIN(goal - reader->code->start, SWEEP_BYTES);
    uint64_t in_step = offset == reader->code->start ? offset : offset + OUT_OF_STEP_BYTES;
    size_t count = 0;
    for (bool is_between = true; offset < goal;) {
        if (!decode(reader, offset)) {
            count = 0;
            offset++;
            continue;
        }
        if (!is_padding(&reader->instruction)) {
            if (is_between && offset >= in_step)
                starts[count++ % MAX_STARTS] = offset;
            is_between = may_end_a_function(&reader->instruction);
        }
        offset += reader->instruction.length;
    }
    return offset == goal ? count : 0;
}

int infer_x86_64_rule_from_start(const struct infer_code *code, uint64_t return_offset,
                                 struct rule *rule) {
    struct reader reader;
    reader_init(&reader, code);
    uint64_t starts[MAX_STARTS] = {code->function_start};
    size_t count = code->function_start != 0 ? 1 : find_starts(&reader, return_offset, starts);
    for (size_t back = 1; back <= MIN(count, MAX_STARTS); back++)
        if (search_for_goal(&reader, starts[(count - back) % MAX_STARTS], return_offset, rule))
            return 0;
    return -ENOENT;
}
