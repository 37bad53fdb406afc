// Turns a chunk into its uncompressed bytes and back.
#pragma once

#include "core/base/cursor.h"
#include "core/format/chunk.h"

// Appends the encoding of the chunk's rows to OUT: all of them, or those added since SINCE.
int codec_encode(const struct chunk *chunk, const struct chunk_position *since, struct buffer *out);

// Adds the encoded rows to CHUNK, which must be empty or stand at the encoder's SINCE.
// Returns -EBADMSG or -ENOMEM, and then leaves the rows as they were.
int codec_decode(struct chunk *chunk, const void *data, size_t size);

// Steps over one section of an encoding, and gives its id and body.
uint64_t codec_next_section(struct cursor *encoding, struct cursor *body);
