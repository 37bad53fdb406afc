// A uniform random choice of a fixed number of items from a stream of unknown length.
#pragma once

#include "client/view/support.h"

struct reservoir {
    uint64_t capacity;
    uint64_t offered;
    unsigned short random[3];
};

struct reservoir reservoir_make(uint64_t capacity, uint64_t seed);
// Whether the next item is to be kept, and in which SLOT. It replaces what was there.
bool reservoir_offer(struct reservoir *reservoir, uint64_t *slot);
