// The /tmp/perf-PID.map of a JIT compiler: lines of "START SIZE name", in hexadecimal. A later line
// replaces what it overlaps. Runtimes either append to the file or write it anew.
//
// Maps reach tens of megabytes, and few of their lines are ever sampled. So this keeps only where
// each line is, and reads a name when it is first asked for.
#pragma once

#include "core/base/table.h"
#include "core/process/ranges.h"

// Of a longer file only the end is read, where the lines that are still true are.
#define JIT_MAP_MAX_BYTES (32 * MIB)

struct jit_map {
    struct table sorted;  // By address, without overlaps.
    struct ranges recent; // Newer lines that are not merged into those yet. Owners are lines.
    struct table named;   // For the lines that have been read: their numbers in `names`.
    struct strings names;
    uint64_t first_offset;
    uint64_t next_offset;
    uint8_t last_bytes[64]; // Those before next_offset. If they change, the file was rewritten.
    uint32_t edition;       // Changes whenever lines may have got another meaning.
};

void jit_map_init(struct jit_map *map);
// Frees its memory. It stays usable, and empty.
void jit_map_release(struct jit_map *map);
size_t jit_map_memory_bytes(const struct jit_map *map);

// Reads what is new in the file, which has SIZE bytes. After an error the map is empty.
int jit_map_update(struct jit_map *map, int fd, uint64_t size);

// The line that names ADDRESS, as a number that holds for this edition, or -ENOENT.
int jit_map_find(const struct jit_map *map, uint64_t address);

// The name in that line, without run-time data. Valid until the next call. NULL if the line can't
// be read, or no longer covers ADDRESS. With FD -1, names that were read before are still there.
const char *jit_map_name(struct jit_map *map, int fd, int line, uint64_t address);
