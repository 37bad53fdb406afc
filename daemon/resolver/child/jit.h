// The resolver's view of processes that run code from anonymous memory. An address that the
// process's map does not name yet gets an id, which a later reading of the map may resolve.
#pragma once

#include "daemon/resolver/child/holdings.h"
#include "daemon/resolver/child/results.h"

struct jit_process;

struct jit {
    struct meter *meter;
    struct results *results;
    struct jit_process *processes;
    struct holdings holdings;
    uint64_t next_id; // For late names and for editions of maps.
    uint64_t batch;
    // The map that is open, for names that have not been read yet.
    struct jit_process *open_process;
    int open_fd;
    struct table frames; // Those that have been defined, in this edition of the results.
    uint32_t frames_edition;
};

void jit_init(struct jit *jit, struct meter *meter, struct results *results);
void jit_end_batch(struct jit *jit);

// Adds the frame at ADDRESS in the current request's process to the results. Returns whether it has
// a name.
bool jit_put_frame(struct jit *jit, uint64_t address);

// Deals with COMMAND_LATE_NAMES.
void jit_put_late_names(struct jit *jit, bool has_ended);
