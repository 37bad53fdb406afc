#include "core/symbols/demangle.h"
#include "core/symbols/kernel.h"
#include "core/symbols/symbols.h"
#include "tests/unit/fake_root.h"

static void add(struct symbols *symbols, uint64_t start, uint64_t size, const char *name) {
    assert_int_equal(symbols_add(symbols, start, size, RANK_GLOBAL, name, strlen(name)), 0);
}

static const char *name_at(const struct symbols *symbols, uint64_t address) {
    const struct symbol *symbol = symbols_find(symbols, address);
    return symbol ? symbols_name(symbols, symbol) : "";
}

TEST(an_address_gets_the_plainest_name_and_never_a_neighbours) {
    CLEANUP(symbols_release) struct symbols symbols = {0};
    add(&symbols, 100, 50, "__libc_read");
    add(&symbols, 100, 50, "read");
    add(&symbols, 110, 5, "nested");
    add(&symbols, 200, 0, "label");
    symbols_finish(&symbols);
    assert_string_equal(name_at(&symbols, 99), "");
    assert_string_equal(name_at(&symbols, 112), "nested");
    assert_string_equal(name_at(&symbols, 149), "read");
    assert_string_equal(name_at(&symbols, 150), "");
    assert_string_equal(name_at(&symbols, 201), "");
}

TEST(a_name_that_expands_without_end_is_cut) {
    CLEANUP(buffer_release) struct buffer name = {0};
    struct demangled out;
    buffer_printf(&name, "_Z1fI1AIiiE");
    for (int i = 1; i < 36; i++)
        buffer_printf(&name, "S0_IS%c_S%c_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i],
                      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i]);
    buffer_printf(&name, "Evv");
    assert_int_equal(strlen(demangle((char *)name.data, &out)), CHUNK_MAX_STRING_BYTES);
    assert_string_equal(demangle("_Znot mangled", &out), "_Znot mangled");
}

static void assert_site(const struct kernel *kernel, uint64_t address, const char *expected) {
    struct kernel_site site = kernel_find(kernel, address);
    char text[128];
    snprintf(text, sizeof text, "%s %s+%d", site.module, site.name, (int)site.offset);
    assert_string_equal(text, expected);
}

TEST(kernel_names_follow_modules_and_bpf_programs) {
    CLEANUP(fake_root_release) struct fake_root root = fake_root_new();
    CLEANUP(kernel_freep) struct kernel *kernel = kernel_new(root.fd);
    fake_root_write(&root, "proc/kallsyms", "0000 T _stext\n0000 T schedule\n");
    assert_int_equal(kernel_load(kernel), -EPERM);
    fake_root_write(&root, "proc/modules", "ext4 1 5 - Live 0x90000\n");
    fake_root_write(&root, "proc/kallsyms",
                    "1000 T _stext\n1000 T schedule\n2000 T _etext\n90000 t ext4_read\t[ext4]\n"
                    "a0000 t bpf_prog_1_old\t[bpf]\n");
    assert_int_equal(kernel_check_modules(kernel), 0);
    assert_site(kernel, 0x1005, "[kernel] schedule+5");
    assert_site(kernel, 0x2005, "[kernel] +0");
    assert_site(kernel, 0x90007, "[ext4] ext4_read+7");
    assert_site(kernel, 0x9f000, "[kernel] +0");
    assert_site(kernel, 0xa0001, "[bpf] bpf_prog_1_old+1");
    assert_int_equal(kernel_announce(kernel, 0xa0000, 64, NULL), 0);
    assert_site(kernel, 0xa0001, "[kernel] +0");
    assert_int_equal(kernel_announce(kernel, 0xa0000, 32, "bpf_prog_2_new"), 0);
    assert_site(kernel, 0xa0001, "[bpf] bpf_prog_2_new+1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_gets_the_plainest_name_and_never_a_neighbours),
        cmocka_unit_test(a_name_that_expands_without_end_is_cut),
        cmocka_unit_test(kernel_names_follow_modules_and_bpf_programs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
