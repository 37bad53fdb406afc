#include "core/format/snapshot.h"

void snapshot_release(struct snapshot *snapshot) {
    json_object_put(snapshot->header);
    free(snapshot->chunks);
    *snapshot = (struct snapshot){0};
}

static int read_header(struct snapshot *snapshot, const struct block *block) {
    CLEANUP(buffer_release) struct buffer text = {0};
    if (block->raw_bytes > SNAPSHOT_MAX_HEADER_BYTES)
        return -EFBIG;
    int r = block_inflate(block, &text);
    if (r < 0)
        return r;
    snapshot->header = json_parse_object((const char *)text.data, text.size);
    return snapshot->header ? 0 : errno == ENOMEM ? -ENOMEM : -EBADMSG;
}

static int add_chunk(struct snapshot *snapshot, const struct block *block) {
    if (ARRAY_RESERVE(snapshot->chunks, snapshot->capacity, snapshot->chunk_count + 1) < 0)
        return -ENOMEM;
    snapshot->chunks[snapshot->chunk_count++] = *block;
    return 0;
}

static int refuse(int code, const struct block *block, struct error *error) {
    if (code == -EPROTONOSUPPORT)
        return error_set(error, code,
                         "written in snapshot format %u, and this release reads up to format %d. "
                         "Upgrade profview",
                         block->version, FORMAT_VERSION);
    if (code == -EFBIG)
        return error_set(
            error, code,
            "a block would expand past the format's limits, so profd did not write it");
    return error_set(error, code, "out of memory");
}

int snapshot_open(const void *data, size_t size, struct snapshot *snapshot, struct error *error) {
    CLEANUP(snapshot_release) struct snapshot found = {0};
    uint64_t blocks = 0;
    uint32_t digest = 0;
    for (size_t offset = 0; offset < size;) {
        const uint8_t *at = (const uint8_t *)data + offset;
        struct block block = {0};
        int r = block_parse(at, size - offset, &block);
        if (r == 0 && block.type == BLOCK_HEADER) {
            r = offset == 0 ? read_header(&found, &block) : -EBADMSG;
        } else if (r == 0) {
            blocks++;
            digest = block_digest(digest, &block);
            r = block.type == BLOCK_CHUNK ? add_chunk(&found, &block) : 0;
        }
        if (r < 0 && r != -EBADMSG && r != -ENODATA)
            return refuse(r, &block, error);
        // An intact envelope says where its damaged body ends, so no byte is checked twice.
        size_t step = block.size > 0 ? block.size : block_find_next(at, size - offset);
        found.damaged_bytes += r < 0 ? step : 0;
        offset += step;
    }
    if (!found.header && found.chunk_count == 0)
        return error_set(error, -EBADMSG,
                         size == 0 ? "the file is empty"
                                   : "not a profd snapshot, or damaged beyond use");
    uint64_t promised = (uint64_t)json_get_int(found.header, "blocks");
    found.missing_chunks = promised > blocks ? (size_t)(promised - blocks) : 0;
    found.intact = found.header && found.damaged_bytes == 0 && promised == blocks &&
                   json_get_int(found.header, "digest") == digest;
    *snapshot = found;
    found = (struct snapshot){0};
    return 0;
}

void snapshot_describe_damage(const struct snapshot *snapshot, struct error *error) {
    uint64_t samples = 0, promised = (uint64_t)json_get_int(snapshot->header, "samples");
    for (size_t i = 0; i < snapshot->chunk_count; i++)
        samples += snapshot->chunks[i].samples;
    if (!snapshot->header)
        error_format(error,
                     "damaged: the header (host, reason, span) is missing, %zu bytes are "
                     "unreadable, and %zu chunks are intact",
                     snapshot->damaged_bytes, snapshot->chunk_count);
    else if (snapshot->missing_chunks > 0)
        error_format(error,
                     "damaged or truncated: %zu of %zu chunks are missing, with %llu samples",
                     snapshot->missing_chunks, snapshot->missing_chunks + snapshot->chunk_count,
                     (unsigned long long)(promised > samples ? promised - samples : 0));
    else if (snapshot->damaged_bytes > 0)
        error_format(error, "damaged: %zu bytes belong to no chunk, though no chunk is missing",
                     snapshot->damaged_bytes);
    else
        error_format(error, "damaged: its chunks are not the ones that its header lists");
}

int snapshot_put_header(struct buffer *out, json_object *header, const void *chunks, size_t size) {
    int64_t blocks = 0, samples = 0;
    uint32_t digest = 0;
    struct block block;
    for (size_t offset = 0; offset < size; offset += block.size) {
        int r = block_parse((const uint8_t *)chunks + offset, size - offset, &block);
        if (r < 0)
            return r;
        blocks++;
        samples += block.samples;
        digest = block_digest(digest, &block);
    }
    CLEANUP(json_object_putp) json_object *complete = json_object_get(header);
    json_set_int(&complete, "blocks", blocks);
    json_set_int(&complete, "digest", digest);
    json_set_int(&complete, "samples", samples);
    const char *text = json_serialize(complete);
    if (!text)
        return -ENOMEM;
    return strlen(text) > SNAPSHOT_MAX_HEADER_BYTES ? -EFBIG : block_put_header(out, text);
}
