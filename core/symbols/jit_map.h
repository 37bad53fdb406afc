// The /tmp/perf-PID.map of a JIT compiler: lines of "START SIZE name", in hexadecimal. A later line
// replaces what it overlaps. Runtimes either append to the file or write it anew.
#pragma once

#include "core/base/table.h"
#include "core/process/ranges.h"

// Of a longer file only the end is read, where the lines that are still true are.
#define JIT_MAP_MAX_BYTES (32 * MIB)

struct jit_map {
    struct ranges ranges; // Owners are numbers in `names`.
    struct strings names;
    uint64_t first_offset;
    uint64_t next_offset;
    uint8_t last_bytes[64]; // Those before next_offset. If they change, the file was rewritten.
};

void jit_map_release(struct jit_map *map);
size_t jit_map_memory_bytes(const struct jit_map *map);

// Reads what is new in the file, which has SIZE bytes. After an error the map is empty.
int jit_map_update(struct jit_map *map, int fd, uint64_t size);

// The number in map->names of the name at ADDRESS, or -ENOENT.
int jit_map_find(const struct jit_map *map, uint64_t address);
