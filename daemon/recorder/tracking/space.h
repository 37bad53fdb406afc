// A space: the executable mappings of one address space. A fork shares them until either side maps
// more. Its memory is charged to a tenant. One thread owns it at a time: a scan, then the pipeline.
//
// A reader that keeps a copy, as the resolver does, can ask for only what has changed.
#pragma once

#include "core/base/table.h"
#include "daemon/recorder/tracking/files.h"

// The reader's side of all spaces. The pipeline's.
struct space_copies {
    uint64_t generation; // Never 0. Raise it when the reader has lost all its copies.
    uint64_t last_id;
    struct table dropped; // uint64_t: the ids of copies that it should free.
};

struct space {
    struct ranges ranges;
    int references;
    int processes; // How many of those references are processes' own.
    struct tenant *tenant;
    int64_t charged_bytes;
    uint64_t audit;         // The last that has met it,
    bool has_unmapped_file; // and what that found.

    struct space_copies *copies; // NULL unless a reader has had a copy.
    uint64_t copy_generation;
    uint64_t copy_id;
    struct table journal; // struct range: what was mapped since the reader last asked.
};

// NULL if memory runs out.
struct space *space_new(struct tenant *tenant);
void space_unref(struct space *space);

// Both give -EDQUOT if the tenant has no room. PID is to name in that refusal.
int space_copy(const struct space *space, struct tenant *tenant, uint32_t pid, struct space **copy);
int space_map(struct space *space, struct range range, uint32_t pid);

// A copy of only the program and the system's libraries, where they lie at randomised addresses.
// Those are all but never unloaded, and another program's code would lie elsewhere. Or NULL.
struct space *space_copy_lasting(const struct space *space, const char *executable, uint32_t pid);

void space_set_tenant(struct space *space, struct tenant *tenant);

// Whether mapping RANGE would change nothing, and whether it would give a mapped address another
// meaning. SPACE may be NULL.
bool space_has(const struct space *space, const struct range *range);
bool space_would_replace(const struct space *space, const struct range *range);

// How NEWER, from /proc, differs from OLDER.
enum space_difference {
    SPACES_EQUAL,
    SPACES_COMPATIBLE,
    SPACES_CONTRADICT, // Some address means one thing in one, and another in the other.
};

enum space_difference space_compare(const struct space *older, const struct space *newer);

// Visits the ranges that bring the reader's copy up to date, with files' ids for owners. By then,
// space->copy_id is the id of that copy.
void space_update_copy(struct space *space, struct space_copies *copies,
                       void (*visit)(void *context, const struct range *range), void *context);
