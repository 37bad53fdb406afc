// A JIT map. Reading it as it grows must give the same names as reading it at once.
#include "core/symbols/jit_map.h"
#include "core/base/io.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

struct comparison {
    const struct jit_map *whole;
    const struct jit_map *grown;
    uint64_t end;
};

static void compare(void *context, const struct range *range) {
    struct comparison *comparison = context;
    REQUIRE(range->start >= comparison->end && range->end > range->start);
    comparison->end = range->end;
    int name = jit_map_find(comparison->grown, range->end - 1);
    REQUIRE(name >= 0 && streq(strings_get(&comparison->grown->names, (uint32_t)name),
                               strings_get(&comparison->whole->names, (uint32_t)range->owner)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(jit_map_release) struct jit_map whole = {0}, grown = {0};
    CLEANUP(closep) int fd = memfd_create("map", 0);
    REQUIRE(io_write_all(fd, data, size) == 0 && jit_map_update(&whole, fd, size) == 0);
    for (size_t part = 1; part <= 3; part++)
        REQUIRE(jit_map_update(&grown, fd, size * part / 3) == 0);
    REQUIRE(whole.ranges.count == grown.ranges.count);
    ranges_visit(&whole.ranges, compare, &(struct comparison){&whole, &grown});
    // Its writer may shorten it at any time, also between our stat and our read.
    REQUIRE(ftruncate(fd, (off_t)size / 2) == 0);
    (void)jit_map_update(&whole, fd, size + 1);
    REQUIRE(jit_map_update(&grown, fd, size / 2) == 0);
    return 0;
}
