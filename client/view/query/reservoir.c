#include "client/view/query/reservoir.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct reservoir reservoir_make(uint64_t capacity, uint64_t seed) {
    struct reservoir reservoir = {.capacity = capacity};
    // Neighbouring seeds would give related sequences.
    uint64_t mixed = XXH3_64bits(&seed, sizeof seed);
    memcpy(reservoir.random, &mixed, sizeof reservoir.random);
    return reservoir;
}

bool reservoir_offer(struct reservoir *reservoir, uint64_t *slot) {
    uint64_t index = reservoir->offered++;
    *slot = index < reservoir->capacity
                ? index
                : (uint64_t)(erand48(reservoir->random) * (double)reservoir->offered);
    return *slot < reservoir->capacity;
}
