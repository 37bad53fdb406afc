// The resolver's cache of images. Files with the same contents share one, and it stays for a while
// after they are gone.
#pragma once

#include "core/symbols/image.h"
#include "daemon/resolver/child/holdings.h"
#include "daemon/resolver/child/meter.h"

#define IMAGES_RECENT_SLOTS 1021

struct cached_image {
    struct build_id build_id;
    struct file_stamp stamp;
    struct image *image;
    uint32_t id;
    uint64_t tenant; // That first needed it.
    uint64_t used_ns;
    struct cached_image *prev, *next;
};

// A file that was read lately, whether or not its image is still there.
struct recent_reading {
    uint64_t fingerprint;
    uint64_t time_ns;
};

struct images {
    struct cached_image *list; // Most recently used first.
    struct holdings holdings;
    uint32_t ids;
    struct recent_reading recent[IMAGES_RECENT_SLOTS];
};

// Which version of which file.
struct image_key {
    struct build_id build_id;
    struct file_stamp stamp;
};

void images_init(struct images *images);

struct cached_image *images_find(struct images *images, const struct image_key *key);
// Takes IMAGE.
struct cached_image *images_add(struct images *images, const struct image_key *key,
                                struct image *image, uint64_t tenant);
void images_note_use(struct images *images, struct cached_image *image, uint64_t time_ns);

// Whether this file, or a copy of it, has been read lately.
enum reading_kind images_kind_of_reading(const struct images *images, const struct image_key *key,
                                         uint64_t time_ns);
void images_note_reading(struct images *images, const struct image_key *key, uint64_t time_ns);

bool images_are_over_limit(const struct images *images);
// Frees what has been idle, or is over the limit. Returns whether any image went.
bool images_trim(struct images *images, uint64_t time_ns);
