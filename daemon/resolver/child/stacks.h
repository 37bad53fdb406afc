// Turns a sample into frames: walks its stack, and finds what lies at each address, in an image or
// in a JIT's memory.
#pragma once

#include "core/base/hash.h"
#include "core/process/ranges.h"
#include "core/unwind/walk.h"
#include "daemon/resolver/child/jit.h"
#include "daemon/resolver/child/modules.h"

// The resolver's copy of an address space. Owners are files' ids.
struct space_copy {
    uint64_t id;
    struct ranges ranges;
    bool has_jit;
    struct roots roots;
    UT_hash_handle hh;
};

struct stacks {
    const uint8_t *arena;
    struct modules *modules;
    struct jit *jit;
    struct results *results;
    // A site's frame is defined once for each file and edition of the results. A stamp is a number
    // for such a pair: first_stamp plus the file's row here.
    struct table stamped_files;
    uint32_t first_stamp;
    uint32_t edition;

    // For the current sample.
    const struct arch *arch;
    struct rule frame_pointer_rule;
    const struct space_copy *space;
    const struct range *range; // Callers tend to be in the same mapping.
    struct module *module;
    uint32_t stamp;
};

void stacks_init(struct stacks *stacks, const uint8_t *arena, struct modules *modules,
                 struct jit *jit, struct results *results);

// Writes RESULT_STACK.
void stacks_resolve(struct stacks *stacks, const struct sample_command *command,
                    struct space_copy *space);
