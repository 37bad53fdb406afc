// Shared by image_load.c and image_describe.c.
#pragma once

#include "core/symbols/golang.h"
#include "core/symbols/image.h"
#include "core/unwind/cfi.h"

#define IMAGE_MAX_SEGMENTS 16

struct image_segment {
    uint64_t offset;
    uint64_t size;
    uint64_t address;
};

struct image {
    const struct arch *arch;
    uint64_t entry;
    bool is_glibc;
    struct image_segment segments[IMAGE_MAX_SEGMENTS]; // The executable ones.
    size_t segment_count;
    struct symbols symbols;
    struct cfi *eh_frame;
    struct cfi *debug_frame;
    struct golang *golang;
};
