// A snapshot file: as it is, and with its checksums repaired so that damage gets past them.
#include "core/format/snapshot.h"
#include "tests/fuzz/fuzz.h"

#include <lzma.h>

// Offsets in an envelope, from docs/format.md.
enum {
    SKIP_BYTES = 4,
    CHECKSUM = 20,
    BODY_CHECKSUM = 24,
    FRAME_BYTES = 28
};

static uint64_t get(const uint8_t *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static void put(uint8_t *at, uint32_t value) {
    memcpy(at, &value, sizeof value);
}

static void repair(uint8_t *block, size_t left) {
    for (size_t step; left >= BLOCK_ENVELOPE_BYTES; block += step, left -= step) {
        uint64_t size = 8 + get(block + SKIP_BYTES) + get(block + FRAME_BYTES);
        if (size >= BLOCK_ENVELOPE_BYTES && size <= left)
            put(block + BODY_CHECKSUM,
                lzma_crc32(block + BLOCK_ENVELOPE_BYTES, size - BLOCK_ENVELOPE_BYTES, 0));
        put(block + CHECKSUM, 0);
        put(block + CHECKSUM, lzma_crc32(block, BLOCK_ENVELOPE_BYTES, 0));
        step = block_find_next(block, left);
    }
}

static void read_all(const uint8_t *data, size_t size) {
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
    struct error error = {""};
    if (snapshot_open(data, size, &snapshot, &error) < 0) {
        REQUIRE(*error.text);
        return;
    }
    if (!snapshot.intact)
        snapshot_describe_damage(&snapshot, &error);
    for (size_t i = 0; i < snapshot.chunk_count; i++)
        if (block_read_chunk(&snapshot.chunks[i], chunk) == 0)
            REQUIRE(chunk_count(chunk, CHUNK_SAMPLES) == snapshot.chunks[i].samples);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(freep) uint8_t *copy = fuzz_copy(data, size);
    read_all(data, size);
    repair(copy, size);
    read_all(copy, size);
    return 0;
}
