#include "core/base/io.h"
#include "core/symbols/jit_map.h"
#include "core/symbols/jit_name.h"
#include "tests/unit/test.h"

#include <sys/mman.h>

static const char *name_at(struct jit_map *map, int fd, uint64_t address) {
    int line = jit_map_find(map, address);
    const char *name = line < 0 ? NULL : jit_map_name(map, fd, line, address);
    return name ? name : "";
}

static int file_with(const void *contents, size_t size) {
    int fd = memfd_create("map", 0);
    assert_int_equal(io_write_all(fd, contents, size), 0);
    return fd;
}

static const char *name_after(struct jit_map *map, const char *contents, uint64_t address) {
    CLEANUP(closep) int fd = file_with(contents, strlen(contents));
    assert_int_equal(jit_map_update(map, fd, strlen(contents)), 0);
    return name_at(map, -1, address);
}

TEST(a_map_is_followed_as_it_grows_and_when_it_is_rewritten) {
    CLEANUP(jit_map_release) struct jit_map map;
    jit_map_init(&map);
    assert_string_equal(name_after(&map, "junk\n100 20 one two\r\n110 4 hal", 0x111), "one two");
    assert_string_equal(name_after(&map, "junk\n100 20 one two\r\n110 4 half\n", 0x111), "half");
    assert_string_equal(name_after(&map, "junk\n100 20 one two\r\n110 4 half\n", 0x114), "one two");
    assert_string_equal(name_after(&map, "0x0000000000000200 0x0000000000000010 anew\n", 0x114),
                        "");
    assert_string_equal(name_after(&map, "0x0000000000000200 0x0000000000000010 anew\n", 0x20f),
                        "anew");
}

TEST(in_a_large_map_the_last_line_over_an_address_names_it) {
    enum {
        LINES = 200000,
        ADDRESSES = 1 << 20
    };
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(freep) uint32_t *newest = calloc(ADDRESSES + 64, sizeof *newest);
    uint64_t seed = 1;
    for (uint32_t line = 1; line <= LINES; line++) {
        // Runs in order, as a compiler lays code out, and then anywhere.
        uint32_t start = line % 50000 < 25000 ? line * 5 : test_random(&seed, ADDRESSES);
        uint32_t size = 1 + test_random(&seed, line % 7 == 0 ? 60 : 5);
        buffer_printf(&text, "%x %x f%u\n", start, size, line);
        for (uint32_t at = start; at < start + size; at++)
            newest[at] = line;
    }
    CLEANUP(closep) int fd = file_with(text.data, text.size);
    CLEANUP(jit_map_release) struct jit_map map;
    jit_map_init(&map);
    assert_int_equal(jit_map_update(&map, fd, text.size / 2), 0);
    assert_int_equal(jit_map_update(&map, fd, text.size), 0);
    for (uint32_t at = 0; at < ADDRESSES; at += 3) {
        char expected[16] = "";
        if (newest[at] != 0)
            snprintf(expected, sizeof expected, "f%u", newest[at]);
        assert_string_equal(name_at(&map, fd, at), expected);
    }
}

TEST(a_line_that_was_overwritten_after_it_was_indexed_names_nothing) {
    CLEANUP(buffer_release) struct buffer text = {0};
    while (text.size < 2 * MIB)
        buffer_printf(&text, "padding\n");
    size_t offset = text.size;
    buffer_printf(&text, "100 10 old\n");
    CLEANUP(closep) int fd = file_with(text.data, text.size);
    CLEANUP(jit_map_release) struct jit_map map;
    jit_map_init(&map);
    assert_int_equal(jit_map_update(&map, fd, text.size), 0);
    assert_int_equal(io_pwrite_all(fd, "900 10 new\n", 11, offset), 0);
    assert_string_equal(name_at(&map, fd, 0x100), "");
}

TEST(names_lose_run_time_data_and_nothing_else) {
    static const char *const cases[][2] = {
        {"RegExp:hunter2|token", "RegExp"},
        {"RegExp::hunter2", "RegExp"},
        {"RegExp.> src: 'hunter2' flags: 'g'", "RegExp"},
        {"Stub:RegExp.< src: 'hunter2' flags: ''", "Stub:RegExp"},
        {"void L$$Lambda$1/0x00007f3a5c000a08.run()", "void L$$Lambda$1.run()"},
        {"void L$$Lambda.0x0000000800c01000.run()", "void L$$Lambda.run()"},
        {"stub_7f3a5c000a08", "stub"},
        {"trace@0x7f3a5c000a08 in x.lua", "trace in x.lua"},
        {"JS:*f data:text/javascript,const key='hunter2':1:7", "JS:*f data:"},
        {"JS:*f https://me:hunter2@host/a.js?token=hunter2:3:4", "JS:*f https://host/a.js:3:4"},
        {"JS:*f file:///srv/a.mjs#hunter2", "JS:*f file:///srv/a.mjs"},
        {"JS:*f file:///srv/node_modules/@scope/a.js:3:4", NULL},
        {"JS:*f /srv/main.3f2a9c1d.js:1:2", NULL},
        {"JS:^facade /srv/main.3f2a9c1d3f2a9c1d3f2a.js:1:2", NULL},
        {"Builtin:RegExpPrototypeExec", NULL},
        {"v8::internal::RegExp::Compile", NULL},
        {"matrix_4x4+0x1f", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(freep) char *name = strdup(cases[i][0]);
        jit_name_scrub(name);
        assert_string_equal(name, cases[i][1] ? cases[i][1] : cases[i][0]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_followed_as_it_grows_and_when_it_is_rewritten),
        cmocka_unit_test(in_a_large_map_the_last_line_over_an_address_names_it),
        cmocka_unit_test(a_line_that_was_overwritten_after_it_was_indexed_names_nothing),
        cmocka_unit_test(names_lose_run_time_data_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
