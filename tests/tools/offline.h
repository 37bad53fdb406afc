// The core's unwinder on files named by path, without the daemon around it.
#pragma once

#include "core/process/ranges.h"
#include "core/symbols/image.h"
#include "core/unwind/walk.h"

struct offline_frame {
    uint64_t pc;
    const char *name;
    bool has_table;
};

struct offline {
    struct ranges ranges;
    struct rulebook book;
    struct image_site site;
    size_t depth;
    struct offline_frame frames[WALK_MAX_DEPTH];
};

struct offline *offline_new(void);
void offline_free(struct offline *offline);

// Does nothing if START is mapped already, or PATH is no ELF file.
void offline_map(struct offline *offline, uint64_t start, uint64_t end, uint64_t offset,
                 const char *path);

enum truncation offline_walk(struct offline *offline, const struct walk_sample *sample);
