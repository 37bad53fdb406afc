// Walks one user stack. It reports only frames that tables, or a proven frame pointer, lead to.
#pragma once

#include "core/format/chunk.h"
#include "core/unwind/machine.h"
#include "core/unwind/roots.h"

// Leaves room in a stored stack for the kernel's frames.
#define WALK_MAX_DEPTH 4096

struct walk_sample {
    const struct arch *arch;
    const uint64_t *registers; // As arch->perf_slots lists them.
    const uint8_t *stack;
    size_t stack_bytes;
    const uint64_t *chain; // The kernel's frame-pointer walk: the pc, then return addresses.
    size_t chain_length;
    struct roots *roots; // Of its address space, or NULL.
};

// What is known of one code address.
struct walk_site {
    const struct rule *rule;    // Or NULL. Valid until the next visit.
    enum truncation truncation; // Why there is no rule.
    bool in_glibc;
};

struct walker {
    const struct rulebook *book;
    // Called for each frame from the innermost. ADDRESS is inside the instruction: a return address
    // comes less one, with IS_CALL set. With IS_GUESS, it is a frame only if it is in mapped code.
    struct walk_site (*visit)(void *context, uint64_t address, bool is_call, bool is_guess);
    void *context;
};

// Returns TRUNCATION_NONE if the frames reach the root.
enum truncation walk_stack(const struct walker *walker, const struct walk_sample *sample);
