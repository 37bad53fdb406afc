// The resolver's view of processes that run code from anonymous memory. An address that the
// process's map does not name yet gets an id, which a later reading of the map may resolve.
#pragma once

#include "core/symbols/jit_map.h"
#include "daemon/resolver/child/channel.h"

struct jit_process;

struct jit {
    const struct channel *channel;
    struct jit_process *processes;
    size_t map_bytes;
    size_t waiting;
    uint64_t next_id;
    uint64_t batch;
};

// The name at ADDRESS in the current sample's process, or "" and then perhaps an id in *LATE_ID.
const char *jit_find_name(struct jit *jit, uint64_t process, uint64_t address, uint64_t *late_id);

// Answers COMMAND_LATE_NAMES.
void jit_put_late_names(struct jit *jit, uint64_t process, bool has_ended, struct buffer *results);
