// A JIT map. Reading it as it grows must give the same names as reading it at once.
#include "core/symbols/jit_map.h"
#include "core/base/io.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

static void compare_at(struct jit_map *whole, struct jit_map *grown, int fd, uint64_t address) {
    int line = jit_map_find(whole, address);
    REQUIRE(line == jit_map_find(grown, address));
    if (line < 0)
        return;
    const char *name = jit_map_name(whole, fd, line, address);
    const char *other = jit_map_name(grown, fd, line, address);
    REQUIRE(name && other && streq(name, other));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(jit_map_release) struct jit_map whole, grown;
    jit_map_init(&whole);
    jit_map_init(&grown);
    CLEANUP(closep) int fd = memfd_create("map", 0);
    REQUIRE(io_write_all(fd, data, size) == 0 && jit_map_update(&whole, fd, size) == 0);
    for (size_t part = 1; part <= 3; part++)
        REQUIRE(jit_map_update(&grown, fd, size * part / 3) == 0);
    CLEANUP(freep) char *text = strndup((const char *)data, size);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        compare_at(&whole, &grown, fd, strtoull(line, NULL, 16));
    // Its writer may shorten it at any time, also between our stat and our read.
    REQUIRE(ftruncate(fd, (off_t)size / 2) == 0);
    (void)jit_map_update(&whole, fd, size + 1);
    REQUIRE(jit_map_update(&grown, fd, size / 2) == 0);
    return 0;
}
