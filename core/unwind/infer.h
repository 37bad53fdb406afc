// Unwind rules for x86_64 code that has no tables: musl, start-up stubs, hand-written assembly.
// It follows the code from an address to a return, or from a function's start to the address,
// keeping track of what happens to the stack.
#pragma once

#include "core/unwind/rule.h"

struct infer_code {
    bool (*read)(void *context, uint64_t offset, void *data, size_t size);
    void *context;
    uint64_t start; // The file offsets that hold code.
    uint64_t end;
    uint64_t function_start; // Each is 0 unless it is known.
    uint64_t function_end;
};

// OFFSET is the start of the next instruction to run. -ENOENT if no return is within reach.
int infer_x86_64_rule(const struct infer_code *code, uint64_t offset, bool after_call,
                      struct rule *rule);

// For a call in code that never returns: follows the function from its start to RETURN_OFFSET.
// A start that is not known is searched for. -ENOENT if no frame comes of it.
int infer_x86_64_rule_from_start(const struct infer_code *code, uint64_t return_offset,
                                 struct rule *rule);

// For an innermost frame on aarch64 that has nothing on the stack. -ENOENT if that is unproven.
int infer_aarch64_rule(const struct infer_code *code, uint64_t offset, struct rule *rule);
