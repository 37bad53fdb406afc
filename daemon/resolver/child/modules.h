// Which image each mapped file has, and what is known of each address in an image. Both are worked
// out when they are first needed, if the tenant has the allowance for it.
#pragma once

#include "daemon/resolver/child/images.h"

struct module {
    uint64_t file_id;
    struct cached_image *image; // NULL if it has none.
    bool is_not_elf;
    bool is_refused; // To the last tenant that asked. Another may have the allowance.

    uint64_t batch; // That last used it. The members below are for that batch.
    int fd;         // Or -1.
    bool has_asked;
};

struct site {
    uint64_t offset;
    uint32_t image_id;
    uint32_t is_call;
    int32_t rule; // A row of the rulebook, or minus an enum truncation.
    uint32_t name;
    uint32_t stamp; // The caller's: for which file and edition of the results `frame` holds.
    uint32_t frame;
};

struct modules {
    struct meter *meter;
    struct images images;
    struct table modules;
    struct table sites;
    struct strings names;
    struct rulebook book;
    struct table open_fds; // uint32_t: the rows of the modules that have one.
    uint32_t max_sites;
    uint64_t batch;
    uint64_t time_ns;
};

void modules_init(struct modules *modules, struct meter *meter, long cpus);
void modules_begin_batch(struct modules *modules, uint64_t time_ns);
// Between requests. Trims the caches if they are over their limits.
void modules_keep_within_limits(struct modules *modules);
// Closes all descriptors, and frees idle images.
void modules_end_batch(struct modules *modules);

// The file mapped at ADDRESS in the current sample. Valid until the next call.
struct module *modules_find(struct modules *modules, uint64_t file_id, uint64_t address);

// For a module with an image. Valid until the next call. NULL if the tenant has no allowance.
struct site *modules_find_site(struct modules *modules, struct module *module, uint64_t address,
                               uint64_t offset, bool is_call);
