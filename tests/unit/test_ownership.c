// Which files in a shared folder are this machine's, after it has changed its name.
#include "daemon/snapshots/folder/ownership.h"
#include "tests/unit/test.h"

enum {
    NO_ID,
    US,
    THEM,
    THIS_BOOT = 10
};

struct row {
    const char *host;
    const char *given_host; // NULL: the same.
    uint64_t time_ns;
    uint8_t machine;
    uint8_t boot;
    bool is_own;
};

// The machine is now "new", and was "start" when the daemon started at the time 100.
static void expect_owners(const struct row *rows, size_t count, uint8_t our_machine) {
    struct ownership_file files[8] = {0};
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &rows[i];
        files[i].modified_ns = row->time_ns;
        files[i].origin.machine.bytes[0] = row->machine;
        files[i].origin.boot.bytes[0] = row->boot;
        snprintf(files[i].host, NAMING_HOST_BYTES, "%s", row->host);
        snprintf(files[i].origin.host, NAMING_HOST_BYTES, "%s",
                 row->given_host ? row->given_host : row->host);
    }
    struct origin here = {.machine.bytes = {our_machine}, .boot.bytes = {THIS_BOOT}, .host = "new"};
    struct ownership_name at_start = {.host = "start", .wall_ns = 100};
    assert_int_equal(ownership_decide(files, count, &here, &at_start), 0);
    for (size_t i = 0; i < count; i++)
        if (files[i].is_own != rows[i].is_own)
            fail_msg("row %zu", i);
}

TEST(the_machines_id_outlasts_its_name_and_its_boot) {
    static const struct row rows[] = {
        {.host = "old", .machine = US, .boot = 1, .time_ns = 50, .is_own = true},
        {.host = "old", .machine = THEM, .boot = 2, .time_ns = 40},
        {.host = "container", .machine = THEM, .boot = THIS_BOOT},
        {.host = "copy", .given_host = "old", .machine = US, .boot = 1},
        {.host = "", .given_host = "old", .machine = US, .boot = 1},
        {.host = "new", .given_host = "", .is_own = true},
    };
    expect_owners(rows, ARRAY_SIZE(rows), US);
}

TEST(files_without_an_id_are_known_by_their_boot_or_by_a_former_name) {
    static const struct row rows[] = {
        {.host = "a", .boot = THIS_BOOT, .time_ns = 50, .is_own = true},
        {.host = "a", .boot = 1, .time_ns = 40, .is_own = true},
        {.host = "a", .boot = 2, .time_ns = 60}, // Another host has taken that name since.
        {.host = "new", .boot = 3, .is_own = true},
        {.host = "b", .boot = 3, .is_own = true},
        {.host = "start", .boot = 4, .time_ns = 90, .is_own = true},
        {.host = "stranger", .boot = 5},
        {.host = "without-a-boot"},
    };
    expect_owners(rows, ARRAY_SIZE(rows), US);
    expect_owners(rows, ARRAY_SIZE(rows), NO_ID);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_machines_id_outlasts_its_name_and_its_boot),
        cmocka_unit_test(files_without_an_id_are_known_by_their_boot_or_by_a_former_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
