#include "core/format/snapshot.h"
#include "daemon/snapshots/folder/segment.h"

// Every intact block of every segment.
struct pool {
    struct buffer blocks;
    struct table places;
};

static void pool_release(struct pool *pool) {
    buffer_release(&pool->blocks);
    table_release(&pool->places);
}

void checkpoint_remains_release(struct checkpoint_remains *remains) {
    json_object_put(TAKE(remains->header));
    buffer_release(&remains->chunks);
}

int checkpoint_claim(struct checkpoint *checkpoint, const char *folder, const char *name) {
    *checkpoint = (struct checkpoint){.fd = -1, .places = PLACES};
    if (!after_prefix(name, CHECKPOINT_PREFIX) || strlen(name) >= sizeof checkpoint->name)
        return -EBUSY;
    memcpy(checkpoint->name, name, strlen(name));
    return checkpoint_lock(checkpoint, folder);
}

// How many of the blocks that HEADER lists are in the pool. With OUT, appends them.
static size_t gather(const struct pool *pool, json_object *header, struct buffer *out) {
    json_object *order = json_get(header, "order", json_type_array);
    size_t found = 0;
    for (size_t i = 0; i < json_length(order); i++) {
        uint64_t key = (uint64_t)json_object_get_int64(json_object_array_get_idx(order, i));
        const struct place *place = checkpoint_find(&pool->places, key);
        found += place != NULL;
        if (place && out)
            buffer_put(out, pool->blocks.data + place->at, (size_t)(key >> 32));
    }
    return found;
}

static int read_segment(int folder_fd, uint64_t number, struct pool *pool,
                        struct checkpoint_remains *remains) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(snapshot_release) struct snapshot segment = {0};
    struct error error;
    int r = buffer_read_file(&bytes, folder_fd, checkpoint_segment_name(number).text, SIZE_MAX / 2)
                ?: snapshot_open(bytes.data, bytes.size, &segment, &error);
    if (r < 0)
        return r == -EBADMSG || r == -EIO ? 0 : r;
    for (size_t i = 0; i < segment.chunk_count; i++) {
        const struct block *block = &segment.chunks[i];
        if (table_intern(&pool->places, &(struct place){checkpoint_key(block), pool->blocks.size}) <
            0)
            return -ENOMEM;
        buffer_put(&pool->blocks, block->data, block->size);
    }
    // The newest header wins, unless it lacks more than the one before: then its write was cut off.
    size_t missing = json_length(json_get(segment.header, "order", json_type_array)) -
                     gather(pool, segment.header, NULL);
    if (segment.header &&
        (!remains->header || segment.intact || missing <= remains->missing_blocks)) {
        json_object_put(remains->header);
        remains->header = TAKE(segment.header);
        remains->missing_blocks = missing;
    }
    return buffer_status(&pool->blocks);
}

int checkpoint_read(const struct checkpoint *checkpoint, struct checkpoint_remains *remains) {
    CLEANUP(table_release) struct table segments = TABLE_OF(uint64_t);
    CLEANUP(pool_release) struct pool pool = {.places = PLACES};
    int r = checkpoint_list(checkpoint, &segments);
    for (uint32_t i = 0; i < segments.count && r == 0; i++)
        r = read_segment(checkpoint->fd, *(uint64_t *)table_row(&segments, i), &pool, remains);
    if (r < 0 || !remains->header)
        return r;
    if (gather(&pool, remains->header, &remains->chunks) == 0)
        json_object_put(TAKE(remains->header));
    else
        json_object_object_del(remains->header, "order");
    return buffer_status(&remains->chunks);
}
