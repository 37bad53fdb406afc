#include "daemon/snapshots/folder/checkpoint_read.h"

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

// How many of the blocks that HEADER lists are in the pool. With OUT, appends them.
static size_t gather(const struct pool *pool, json_object *header, struct buffer *out) {
    json_object *order = json_get(header, "order", json_type_array);
    size_t found = 0;
    if (!pool->blocks.data)
        return 0;
    for (size_t i = 0; i < json_length(order); i++) {
        uint64_t key = (uint64_t)json_object_get_int64(json_object_array_get_idx(order, i));
        const struct place *place = segment_find_block(&pool->places, key);
        if (!place)
            continue;
        found++;
        if (out)
            buffer_put(out, pool->blocks.data + place->at, segment_block_bytes(key));
    }
    return found;
}

static int read_segment(int folder_fd, uint64_t number, struct pool *pool,
                        struct checkpoint_remains *remains) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(snapshot_release) struct snapshot segment = {0};
    struct error error;
    int r = buffer_read_file(&bytes, folder_fd, segment_name(number).text, SIZE_MAX / 2);
    if (r == 0)
        r = snapshot_open(bytes.data, bytes.size, &segment, &error);
    if (r == -EBADMSG || r == -EIO)
        return 0;
    if (r < 0)
        return r;
    for (size_t i = 0; i < segment.chunk_count; i++) {
        const struct block *block = &segment.chunks[i];
        struct place place = {.key = segment_block_key(block), .at = pool->blocks.size};
        if (table_intern(&pool->places, &place) < 0)
            return -ENOMEM;
        buffer_put(&pool->blocks, block->data, block->size);
    }
    // The newest header wins, unless it lacks more than the one before: then its write was cut off.
    size_t listed = json_length(json_get(segment.header, "order", json_type_array));
    size_t missing = listed - gather(pool, segment.header, NULL);
    bool is_better = !remains->header || segment.intact || missing <= remains->missing_blocks;
    if (segment.header && is_better) {
        json_object_put(remains->header);
        remains->header = TAKE(segment.header);
        remains->missing_blocks = missing;
    }
    return buffer_status(&pool->blocks);
}

int checkpoint_read(const struct checkpoint *checkpoint, struct checkpoint_remains *remains) {
    CLEANUP(table_release) struct table segments = TABLE_OF(uint64_t);
    CLEANUP(pool_release) struct pool pool = {.places = PLACES};
    int r = segment_list(checkpoint->fd, &segments);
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
