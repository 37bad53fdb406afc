// A block: one zstd frame behind a checksummed envelope. A snapshot is a header block and then
// chunk blocks. The daemon's history holds the same chunk blocks, so saving it is a copy.
#pragma once

#include "core/format/chunk.h"

#define FORMAT_VERSION 1
#define BLOCK_ENVELOPE_BYTES 80
#define BLOCK_MAX_RAW_BYTES (32 * MIB)
#define BLOCK_MAX_EXPANSION 256 // A block's contents are at most this many times its size.

enum block_type {
    BLOCK_HEADER = 1,
    BLOCK_CHUNK = 2,
};

// What the envelope says, which is enough to choose and order chunks without opening them.
struct block {
    const uint8_t *data; // The whole block, envelope first. Borrowed.
    size_t size;
    uint32_t version;
    uint32_t type;
    uint32_t stream_kind;
    uint32_t raw_bytes;
    uint32_t samples;
    uint32_t checksum; // Covers every byte of the block.
    uint64_t stream_id;
    uint64_t first_sample;
    int64_t start_ns; // Unix time.
    int64_t end_ns;
};

// Append a block to OUT, or give -EFBIG for one that a reader would refuse.
int block_put_header(struct buffer *out, const char *json);
// Stores the chunk as it is.
int block_put_chunk(struct buffer *out, const struct chunk *chunk);
// Stores its part from SINCE_NS on, compacted. If that holds no record, it appends nothing.
int block_put_compactly(struct buffer *out, const struct chunk *chunk, uint64_t since_ns);

// Checks the block at the start of DATA. Returns -EBADMSG if it is damaged, -ENODATA if it is cut
// short, -EFBIG if it is past the limits, or -EPROTONOSUPPORT, with block->version set, if it is of
// a newer format.
int block_parse(const void *data, size_t size, struct block *block);

// The offset, after 0, of the next thing in DATA that looks like a block, or SIZE.
size_t block_find_next(const void *data, size_t size);

// Replace what OUT or CHUNK held with the block's contents. -EBADMSG or -ENOMEM.
int block_inflate(const struct block *block, struct buffer *out);
int block_read_chunk(const struct block *block, struct chunk *chunk);

// Folds a block into the digest that a header holds of all the blocks after it. Start from 0.
uint32_t block_digest(uint32_t digest, const struct block *block);
