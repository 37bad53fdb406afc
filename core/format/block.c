#include "core/format/block.h"

#include "core/format/codec.h"

#include <assert.h>
#include <endian.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#define SKIPPABLE_MAGIC 0x184D2A5CU
#define SKIPPABLE_HEADER_BYTES 8
#define SIGNATURE "PROFSNAP"
#define COMPRESSION_LEVEL 3
// A section of this size repays the cost of entropy tables of its own.
#define FLUSH_BYTES 512

// A zstd skippable frame. All little-endian. Zero padding may follow, and then the zstd frame.
struct envelope {
    uint32_t magic;
    uint32_t skip_bytes;
    char signature[8];
    uint32_t version;
    uint32_t checksum; // Of the 80 bytes that start a block, with this field zero, in any version.
    uint32_t body_checksum;
    uint32_t frame_bytes;
    uint32_t raw_bytes;
    uint32_t type;
    uint32_t stream_kind;
    uint32_t samples;
    uint64_t stream_id;
    uint64_t first_sample;
    uint64_t start_ns;
    uint64_t end_ns;
};

static_assert(sizeof(struct envelope) == BLOCK_ENVELOPE_BYTES, "the envelope has no padding");

DEFINE_CLEANUP(ZSTD_CCtx, ZSTD_freeCCtx)

static uint32_t envelope_checksum(struct envelope envelope) {
    envelope.checksum = 0;
    return lzma_crc32((const uint8_t *)&envelope, sizeof envelope, 0);
}

static int compress_piece(ZSTD_CCtx *context, const void *data, size_t size, ZSTD_EndDirective end,
                          struct buffer *out) {
    ZSTD_inBuffer input = {data, size, 0};
    for (size_t left = 1; left > 0;) {
        size_t room = ZSTD_compressBound(size - input.pos) + KIB;
        ZSTD_outBuffer output = {buffer_reserve(out, room), room, 0};
        if (!output.dst)
            return -ENOMEM;
        left = ZSTD_compressStream2(context, &output, &input, end);
        if (ZSTD_isError(left))
            return -ENOMEM;
        out->size += output.pos;
    }
    return 0;
}

static int compress(struct cursor raw, bool has_sections, struct buffer *out) {
    CLEANUP(ZSTD_freeCCtxp) ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return -ENOMEM;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(context, cursor_left(&raw));
    const uint8_t *pending = raw.at;
    while (has_sections && cursor_left(&raw) > 0) {
        const uint8_t *start = raw.at;
        struct cursor body;
        codec_next_section(&raw, &body);
        if (cursor_left(&body) < FLUSH_BYTES)
            continue;
        if (compress_piece(context, pending, (size_t)(start - pending), ZSTD_e_flush, out) < 0 ||
            compress_piece(context, start, (size_t)(raw.at - start), ZSTD_e_flush, out) < 0)
            return -ENOMEM;
        pending = raw.at;
    }
    return compress_piece(context, pending, (size_t)(raw.end - pending), ZSTD_e_end, out);
}

static int put_block(struct buffer *out, struct envelope envelope, const void *raw, size_t size) {
    CLEANUP(buffer_release) struct buffer frame = {0};
    if (size > BLOCK_MAX_RAW_BYTES)
        return -EFBIG;
    int r = compress(cursor_over(raw, size), le32toh(envelope.type) == BLOCK_CHUNK, &frame);
    if (r < 0)
        return r;
    size_t body_bytes = MAX(frame.size, size / BLOCK_MAX_EXPANSION);
    size_t padding = body_bytes - frame.size;
    uint8_t *start = buffer_reserve(out, sizeof envelope + body_bytes);
    if (!start)
        return -ENOMEM;
    uint8_t *body = start + sizeof envelope;
    memset(body, 0, padding);
    memcpy(body + padding, frame.data, frame.size);

    envelope.magic = htole32(SKIPPABLE_MAGIC);
    envelope.skip_bytes = htole32((uint32_t)(sizeof envelope - SKIPPABLE_HEADER_BYTES + padding));
    memcpy(envelope.signature, SIGNATURE, sizeof envelope.signature);
    envelope.version = htole32(FORMAT_VERSION);
    envelope.body_checksum = htole32(lzma_crc32(body, body_bytes, 0));
    envelope.frame_bytes = htole32((uint32_t)frame.size);
    envelope.raw_bytes = htole32((uint32_t)size);
    envelope.checksum = htole32(envelope_checksum(envelope));
    memcpy(start, &envelope, sizeof envelope);
    out->size += sizeof envelope + body_bytes;
    return 0;
}

int block_put_header(struct buffer *out, const char *json) {
    return put_block(out, (struct envelope){.type = htole32(BLOCK_HEADER)}, json, strlen(json));
}

int block_put_chunk(struct buffer *out, const struct chunk *chunk) {
    CLEANUP(buffer_release) struct buffer raw = {0};
    if (!chunk_is_within_limits(chunk))
        return -EFBIG;
    int r = codec_encode(chunk, NULL, &raw);
    if (r < 0)
        return r;
    uint64_t start_ns = 0, end_ns = 0, offset_ns = (uint64_t)chunk->stream.wall_offset_ns;
    chunk_span(chunk, &start_ns, &end_ns);
    struct envelope envelope = {
        .type = htole32(BLOCK_CHUNK),
        .stream_kind = htole32(chunk->stream.kind),
        .samples = htole32(chunk_count(chunk, CHUNK_SAMPLES)),
        .stream_id = htole64(chunk->stream.id),
        .first_sample = htole64(chunk->stream.first_sample),
        .start_ns = htole64(start_ns + offset_ns),
        .end_ns = htole64(end_ns + offset_ns),
    };
    return put_block(out, envelope, raw.data, raw.size);
}

int block_put_compactly(struct buffer *out, const struct chunk *chunk, uint64_t since_ns) {
    CLEANUP(chunk_freep) struct chunk *compact = chunk_new();
    int r = compact ? chunk_compact(chunk, since_ns, compact) : -ENOMEM;
    if (r < 0 || chunk_count(compact, CHUNK_SAMPLES) + chunk_count(compact, CHUNK_NOTES) == 0)
        return r;
    return block_put_chunk(out, compact);
}

int block_parse(const void *data, size_t size, struct block *block) {
    struct envelope envelope;
    if (size < sizeof envelope)
        return -ENODATA;
    memcpy(&envelope, data, sizeof envelope);
    if (le32toh(envelope.magic) != SKIPPABLE_MAGIC ||
        memcmp(envelope.signature, SIGNATURE, sizeof envelope.signature) != 0 ||
        le32toh(envelope.checksum) != envelope_checksum(envelope) || envelope.version == 0)
        return -EBADMSG;
    if (le32toh(envelope.version) > FORMAT_VERSION) {
        block->version = le32toh(envelope.version);
        return -EPROTONOSUPPORT;
    }
    uint64_t frame_offset = SKIPPABLE_HEADER_BYTES + (uint64_t)le32toh(envelope.skip_bytes);
    uint64_t total = frame_offset + le32toh(envelope.frame_bytes);
    uint32_t raw_bytes = le32toh(envelope.raw_bytes);
    if (frame_offset < sizeof envelope)
        return -EBADMSG;
    if (total > 2 * BLOCK_MAX_RAW_BYTES || raw_bytes > BLOCK_MAX_RAW_BYTES ||
        raw_bytes > total * BLOCK_MAX_EXPANSION || le32toh(envelope.samples) > raw_bytes)
        return -EFBIG;
    if (total > size)
        return -ENODATA;
    *block = (struct block){
        .data = data,
        .size = (size_t)total,
        .version = le32toh(envelope.version),
        .type = le32toh(envelope.type),
        .stream_kind = le32toh(envelope.stream_kind),
        .raw_bytes = raw_bytes,
        .samples = le32toh(envelope.samples),
        .checksum = le32toh(envelope.checksum),
        .stream_id = le64toh(envelope.stream_id),
        .first_sample = le64toh(envelope.first_sample),
        .start_ns = (int64_t)le64toh(envelope.start_ns),
        .end_ns = (int64_t)le64toh(envelope.end_ns),
    };
    uint32_t checksum = lzma_crc32(block->data + sizeof envelope, block->size - sizeof envelope, 0);
    return checksum == le32toh(envelope.body_checksum) ? 0 : -EBADMSG;
}

size_t block_find_next(const void *data, size_t size) {
    const size_t lead = offsetof(struct envelope, signature);
    if (size <= lead + 1)
        return size;
    const char *start = data;
    const char *found = memmem(start + lead + 1, size - lead - 1, SIGNATURE, strlen(SIGNATURE));
    return found ? (size_t)(found - start) - lead : size;
}

int block_inflate(const struct block *block, struct buffer *out) {
    struct envelope envelope;
    memcpy(&envelope, block->data, sizeof envelope);
    size_t frame_bytes = le32toh(envelope.frame_bytes);
    buffer_clear(out);
    uint8_t *raw = buffer_reserve(out, block->raw_bytes);
    if (!raw)
        return -ENOMEM;
    size_t size = ZSTD_decompress(raw, block->raw_bytes, block->data + block->size - frame_bytes,
                                  frame_bytes);
    if (size != block->raw_bytes)
        return ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation ? -ENOMEM : -EBADMSG;
    out->size = size;
    return 0;
}

int block_read_chunk(const struct block *block, struct chunk *chunk) {
    CLEANUP(buffer_release) struct buffer raw = {0};
    chunk_clear(chunk);
    int r = block_inflate(block, &raw);
    if (r == 0)
        r = codec_decode(chunk, raw.data, raw.size);
    if (r == 0 &&
        (chunk->stream.id != block->stream_id || chunk->stream.kind != block->stream_kind ||
         chunk->stream.first_sample != block->first_sample ||
         chunk_count(chunk, CHUNK_SAMPLES) != block->samples))
        r = -EBADMSG;
    return r;
}

uint32_t block_digest(uint32_t digest, const struct block *block) {
    return lzma_crc32(block->data + offsetof(struct envelope, checksum), sizeof(uint32_t), digest);
}
