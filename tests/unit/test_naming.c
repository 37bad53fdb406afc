// The names of snapshots.
#include "core/files/naming.h"
#include "tests/unit/test.h"

#include <fcntl.h>

static void expect_parts(const char *name, const char *host, bool is_automatic) {
    char found[NAMING_HOST_BYTES];
    bool found_automatic = !is_automatic;
    assert_true(naming_parse(name, found, &found_automatic));
    assert_string_equal(found, host);
    assert_int_equal(found_automatic, is_automatic);
}

TEST(names_are_safe_and_never_reused) {
    static const char *const expected[] = {"_._a_b-19700102T000000.007Z-auto.profsnap",
                                           "_._a_b-19700102T000000.007Z-auto_1.profsnap"};
    char folder[] = "/tmp/profd-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    CLEANUP(closep) int fd = open(folder, O_RDONLY | O_DIRECTORY);
    struct naming naming = naming_make("../a b", 86400 * NS_PER_SEC + 7 * NS_PER_MS, true);
    for (size_t i = 0; i < 2; i++) {
        CLEANUP(draft_release) struct draft draft = DRAFT_NONE;
        char name[NAME_MAX + 1];
        assert_int_equal(draft_open(&draft, fd, 0600), 0);
        assert_false(draft_remove_if_stale(fd, draft.name));
        assert_int_equal(naming_publish(&naming, &draft, name), 0);
        assert_string_equal(name, expected[i]);
        expect_parts(name, "_._a_b", true);
    }
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(unlinkat(fd, expected[i], 0), 0);
    assert_int_equal(rmdir(folder), 0);
}

TEST(only_profds_own_names_are_parsed) {
    char host[NAMING_HOST_BYTES];
    bool is_automatic;
    expect_parts("web-20270102T143107.123Z.profsnap", "web", false);
    expect_parts("web-2-20270102T143107.123Z_12.profsnap", "web-2", false);
    assert_false(naming_parse("web-20270102T143107.123Z-mine.profsnap", host, &is_automatic));
    assert_false(naming_parse("web-2027", host, &is_automatic));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_safe_and_never_reused),
        cmocka_unit_test(only_profds_own_names_are_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
