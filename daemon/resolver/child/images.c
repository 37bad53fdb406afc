#include "daemon/resolver/child/images.h"

#include "core/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

// Images past the first limit go when they have been idle for a while, and past the second at once.
#define RESIDENT_BYTES ((int64_t)(6 * MIB))
#define MAX_BYTES ((int64_t)(192 * MIB))
#define IDLE_NS (60 * NS_PER_SEC)
#define LARGE_FILE_BYTES (8 * MIB)

void images_init(struct images *images) {
    holdings_init(&images->holdings);
}

static bool is_same_inode(struct file_key a, struct file_key b) {
    return a.device == b.device && a.inode == b.inode && a.generation == b.generation;
}

// Anyone can copy a build id, so another file must have the same owner and age too. A large file
// that has kept its build id and size was only touched, and is too dear to read again for that.
static bool has_contents(const struct cached_image *cached, const struct image_key *key) {
    if (cached->stamp.size != key->stamp.size || cached->stamp.uid != key->stamp.uid ||
        !streq(cached->build_id.hex, key->build_id.hex))
        return false;
    bool has_build_id = *key->build_id.hex;
    bool is_same_file = is_same_inode(cached->stamp.key, key->stamp.key);
    if (cached->stamp.modified_ns == key->stamp.modified_ns)
        return has_build_id || is_same_file;
    return has_build_id && is_same_file && key->stamp.size >= LARGE_FILE_BYTES;
}

struct cached_image *images_find(struct images *images, const struct image_key *key) {
    struct cached_image *cached;
    DL_FOREACH (images->list, cached) {
        if (has_contents(cached, key)) {
            cached->stamp.modified_ns = key->stamp.modified_ns;
            return cached;
        }
    }
    return NULL;
}

static int64_t memory_bytes_of(const struct cached_image *cached) {
    // The floor keeps the list short enough to search.
    return (int64_t)MAX(image_memory_bytes(cached->image), 32 * KIB);
}

struct cached_image *images_add(struct images *images, const struct image_key *key,
                                struct image *image, uint64_t tenant) {
    struct cached_image *cached = malloc(sizeof *cached);
    channel_must(cached ? 0 : -ENOMEM);
    *cached = (struct cached_image){.build_id = key->build_id,
                                    .stamp = key->stamp,
                                    .image = image,
                                    .id = ++images->ids,
                                    .tenant = tenant};
    holdings_add(&images->holdings, tenant, memory_bytes_of(cached));
    DL_PREPEND(images->list, cached);
    return cached;
}

void images_note_use(struct images *images, struct cached_image *image, uint64_t time_ns) {
    image->used_ns = time_ns;
    DL_DELETE(images->list, image);
    DL_PREPEND(images->list, image);
}

enum {
    BY_INODE,
    BY_BUILD_ID,
    FINGERPRINTS
};

static uint64_t fingerprint_of(const struct image_key *key, int kind) {
    if (kind == BY_BUILD_ID && *key->build_id.hex)
        return XXH3_64bits(key->build_id.hex, strlen(key->build_id.hex));
    return XXH3_64bits(&key->stamp.key, sizeof key->stamp.key);
}

enum reading_kind images_kind_of_reading(const struct images *images, const struct image_key *key,
                                         uint64_t time_ns) {
    for (int kind = 0; kind < FINGERPRINTS; kind++) {
        uint64_t fingerprint = fingerprint_of(key, kind);
        const struct recent_reading *recent = &images->recent[fingerprint % IMAGES_RECENT_SLOTS];
        if (recent->fingerprint == fingerprint && time_ns - recent->time_ns < IDLE_NS)
            return READING_AGAIN;
    }
    return READING_FIRST;
}

void images_note_reading(struct images *images, const struct image_key *key, uint64_t time_ns) {
    for (int kind = 0; kind < FINGERPRINTS; kind++) {
        uint64_t fingerprint = fingerprint_of(key, kind);
        images->recent[fingerprint % IMAGES_RECENT_SLOTS] =
            (struct recent_reading){.fingerprint = fingerprint, .time_ns = time_ns};
    }
}

bool images_are_over_limit(const struct images *images) {
    return images->holdings.total_bytes > MAX_BYTES;
}

static struct cached_image *choose_victim(const struct images *images, uint64_t time_ns) {
    if (images->holdings.total_bytes <= RESIDENT_BYTES)
        return NULL;
    struct cached_image *oldest = images->list->prev;
    if (time_ns - oldest->used_ns >= IDLE_NS)
        return oldest;
    if (!images_are_over_limit(images))
        return NULL;
    uint64_t tenant = holdings_largest_tenant(&images->holdings);
    while (oldest->tenant != tenant)
        oldest = oldest->prev;
    return oldest;
}

bool images_trim(struct images *images, uint64_t time_ns) {
    bool has_freed = false;
    for (struct cached_image *victim; (victim = choose_victim(images, time_ns));) {
        holdings_add(&images->holdings, victim->tenant, -memory_bytes_of(victim));
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list.
        DL_DELETE(images->list, victim);
        image_free(victim->image);
        free(victim);
        has_freed = true;
    }
    return has_freed;
}
