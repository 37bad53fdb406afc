// An image: what unwinding and naming need of one ELF file, copied out of it. It holds no
// descriptor and no mapping, so it outlives the file and its mount.
#pragma once

#include "core/base/io.h"
#include "core/format/chunk.h"
#include "core/symbols/elf_file.h"
#include "core/unwind/rule.h"

struct image;

struct image_source {
    // Fills FDS with files that may be the separate debug file, and returns their count. LINK is
    // the base name from .gnu_debuglink. Either may be empty. The image checks and closes them.
    size_t (*find_debug_files)(void *context, const char *build_id, const char *link,
                               int fds[IO_MAX_FDS]);
    // Reads the file itself, for the few addresses that have no unwind table.
    bool (*read_code)(void *context, uint64_t offset, void *data, size_t size);
    void *context;
};

// What an image knows of one address.
struct image_site {
    const char *name; // Still mangled. Empty if unknown. Owned by the image.
    enum truncation truncation;
    struct rule rule; // If there is no truncation.
};

int image_load(const struct elf_file *file, const struct image_source *source,
               struct image **image);
void image_free(struct image *image);
DEFINE_CLEANUP(struct image, image_free)

const struct arch *image_arch(const struct image *image);
bool image_is_glibc(const struct image *image);
size_t image_memory_bytes(const struct image *image);

// OFFSET is a file offset. IS_CALL says that it is a return address less one. -ENOMEM or 0.
int image_describe(const struct image *image, const struct image_source *source, uint64_t offset,
                   bool is_call, struct rulebook *book, struct image_site *site);
