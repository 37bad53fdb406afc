// Unwind rules for x86_64 code that has no tables: musl, start-up stubs, hand-written assembly.
// It follows the code from an address to a return, keeping track of what happens to the stack.
#pragma once

#include "core/unwind/rule.h"

struct infer_code {
    bool (*read)(void *context, uint64_t offset, void *data, size_t size);
    void *context;
    uint64_t start; // The file offsets that hold code.
    uint64_t end;
    uint64_t function_end; // If it is known. Otherwise 0.
};

// OFFSET is the start of the next instruction to run. -ENOENT if no return is within reach.
int infer_x86_64_rule(const struct infer_code *code, uint64_t offset, bool after_call,
                      struct rule *rule);

// For an innermost frame on aarch64 that has nothing on the stack. -ENOENT if that is unproven.
int infer_aarch64_rule(const struct infer_code *code, uint64_t function_start, uint64_t offset,
                       struct rule *rule);
