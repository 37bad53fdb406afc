// A clock that moves only when a test says so.
#pragma once

#include "core/base/base.h"

#include <stdatomic.h>

static atomic_uint_fast64_t test_time_ns = 1000 * NS_PER_SEC;

static inline uint64_t test_now(void) {
    return test_time_ns;
}
