// The frames with which glibc starts a process or a thread, remembered from complete walks.
//
// They keep no frame pointers, so the kernel's chain ends just short of the root, and so does a
// stack copy that ends inside `main`. But `__libc_start_main`, `__libc_start_call_main` and
// `start_thread` each have one caller, so what one walk found beyond them holds for all others.
#pragma once

#include "core/base/base.h"

#define ROOTS_PATH_LENGTH 3

struct roots_frame {
    uint64_t pc;
    uint64_t slot; // Where on the stack the pc was read, or 0.
    bool in_glibc;
    bool is_signal;
};

// The newest frames of a walk.
struct roots_trail {
    struct roots_frame frames[ROOTS_PATH_LENGTH + 1];
    size_t depth;
};

struct roots_path {
    uint64_t pcs[ROOTS_PATH_LENGTH + 1]; // Return addresses up to the root's, and then 0.
    uint64_t slot;                       // That of the first.
};

// One for each address space. It starts zeroed.
struct roots {
    struct roots_path process;
    struct roots_path thread;
};

static inline void roots_trail_add(struct roots_trail *trail, struct roots_frame frame) {
    trail->frames[trail->depth++ % ARRAY_SIZE(trail->frames)] = frame;
}

// TRAIL ends at a root.
void roots_learn(struct roots *roots, const struct roots_trail *trail);

// The return addresses, ended by 0, beyond the frame at PC. SLOT is where the next one lies on the
// stack, or 0. NULL if they are not known.
const uint64_t *roots_find(const struct roots *roots, uint64_t pc, uint64_t slot);
