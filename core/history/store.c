#include "core/history/store.h"

#include "core/base/io.h"

#include <fcntl.h>
#include <sys/mman.h>

#define MAGIC "profd history 1"
// Extents are never reused, only punched out: the file is sparse, and offsets don't run out.
#define EXTENT_BYTES (64 * MIB)
#define SLOTS_OFFSET 64

struct store_header {
    char magic[16];
    struct store_times times;
};

static uint64_t slot_offset(int slot) {
    return SLOTS_OFFSET + (uint64_t)slot * sizeof(struct store_slot);
}

static void punch(const struct store *store, uint64_t offset, uint64_t size) {
    (void)fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                    (off_t)size);
}

static int load(struct store *store) {
    struct store_header header;
    if (io_pread_all(store->fd, &header, sizeof header, 0) < 0 ||
        memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        return -EBADMSG;
    store->times = header.times;
    struct store_slot slot;
    while (store->count < STORE_SLOTS &&
           io_pread_all(store->fd, &slot, sizeof slot, slot_offset((int)store->count)) == 0 &&
           slot.offset != 0) {
        if (slot.size > EXTENT_BYTES || slot.offset > INT64_MAX / 2)
            return -EBADMSG;
        if (ARRAY_RESERVE(store->slots, store->capacity, store->count + 1) < 0)
            return -ENOMEM;
        store->slots[store->count++] = slot;
        store->end = MAX(store->end, slot.offset + EXTENT_BYTES);
    }
    // What a writer was cut off in.
    punch(store, store->end, EXTENT_BYTES);
    return 0;
}

int store_open(struct store *store, int fd) {
    *store = (struct store){.fd = fd, .end = EXTENT_BYTES};
    int r = fd < 0 ? -EBADMSG : load(store);
    if (r != -EBADMSG)
        return r;
    store_release(store);
    *store = (struct store){.fd = memfd_create("profd-history", MFD_CLOEXEC), .end = EXTENT_BYTES};
    return store->fd < 0 ? last_error() : store_set_times(store, store->times);
}

void store_release(struct store *store) {
    closep(&store->fd);
    free(TAKE(store->slots));
}

int store_set_times(struct store *store, struct store_times times) {
    struct store_header header = {MAGIC, times};
    store->times = times;
    return io_pwrite_all(store->fd, &header, sizeof header, 0);
}

static int write_slot(struct store *store, int slot, struct store_slot value) {
    int r = io_pwrite_all(store->fd, &value, sizeof value, slot_offset(slot));
    if (r == 0)
        store->slots[slot] = value;
    return r;
}

static int find_free_slot(struct store *store) {
    for (size_t slot = 0; slot < store->count; slot++)
        if (store->slots[slot].kind == STORE_FREE)
            return (int)slot;
    if (store->count == STORE_SLOTS)
        return -ENOSPC;
    if (ARRAY_RESERVE(store->slots, store->capacity, store->count + 1) < 0)
        return -ENOMEM;
    store->slots[store->count] = (struct store_slot){0};
    return (int)store->count++;
}

int store_put(struct store *store, int slot, enum store_kind kind, const void *data, size_t size) {
    slot = slot < 0 ? find_free_slot(store) : slot;
    if (slot < 0 || size > EXTENT_BYTES)
        return slot < 0 ? slot : -EFBIG;
    struct store_slot old = store->slots[slot], new = {store->end, (uint32_t)size, kind};
    int r = io_pwrite_all(store->fd, data, size, new.offset) ?: write_slot(store, slot, new);
    if (r < 0) {
        punch(store, new.offset, EXTENT_BYTES);
        return r;
    }
    store->end += EXTENT_BYTES;
    if (old.kind != STORE_FREE)
        punch(store, old.offset, EXTENT_BYTES);
    return slot;
}

int store_append(struct store *store, int slot, const void *data, size_t size) {
    struct store_slot entry = store->slots[slot];
    if (size > EXTENT_BYTES - entry.size)
        return -EFBIG;
    int r = io_pwrite_all(store->fd, data, size, entry.offset + entry.size);
    entry.size += (uint32_t)size;
    return r ?: write_slot(store, slot, entry);
}

void store_remove(struct store *store, int slot) {
    struct store_slot entry = {.offset = store->slots[slot].offset, .kind = STORE_FREE};
    // If this fails, the slot names a hole, which no reader takes for a block.
    (void)write_slot(store, slot, entry);
    store->slots[slot] = entry;
    punch(store, entry.offset, EXTENT_BYTES);
}

int store_read(const struct store *store, int slot, struct buffer *out) {
    struct store_slot entry = store->slots[slot];
    uint8_t *end = buffer_reserve(out, entry.size);
    int r = end ? io_pread_all(store->fd, end, entry.size, entry.offset) : -ENOMEM;
    if (r == 0)
        out->size += entry.size;
    return r;
}
