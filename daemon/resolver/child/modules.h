// The resolver's caches: which image each file has, and what is known of each address in an image.
// An image is shared by files with the same contents, and stays for a while after they are gone.
#pragma once

#include "core/symbols/image.h"
#include "daemon/resolver/child/channel.h"

struct cached_image;

struct module {
    uint64_t file_id;
    struct cached_image *image; // NULL if it has none.
    bool is_not_elf;
    uint64_t batch; // That last used it. The members below are for that batch.

    int fd; // Or -1.
    bool asked;
};

struct site {
    uint64_t offset;
    uint32_t image_id;
    uint32_t is_call;
    int32_t rule; // A row of the rulebook, or minus an enum truncation.
    uint32_t name;
    uint32_t stamp; // The caller's: for which file and chunk `definition` holds.
    uint32_t definition;
};

struct modules {
    const struct channel *channel;
    struct table modules;
    struct table sites;
    struct strings names;
    struct rulebook book;
    struct cached_image *images; // Most recently used first.
    size_t image_bytes;
    uint32_t image_ids;
    uint64_t batch;

    uint64_t time_ns;
    uint32_t max_sites;
    struct table open_fds;
};

void modules_init(struct modules *modules, const struct channel *channel, long cpus);
void modules_begin_batch(struct modules *modules, uint64_t time_ns);
// Closes all descriptors, and trims the caches.
void modules_end_batch(struct modules *modules);

// The file mapped at ADDRESS in the current sample. Valid until the next call.
struct module *modules_find(struct modules *modules, uint64_t file_id, uint64_t address);

// For a module with an image. Valid until the next call.
struct site *modules_find_site(struct modules *modules, struct module *module, uint64_t address,
                               uint64_t offset, bool is_call);

const char *module_build_id(const struct module *module);
const struct arch *module_arch(const struct module *module);
bool module_is_glibc(const struct module *module);
