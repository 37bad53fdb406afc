#include "tests/unit/fake_host.h"

#include <pthread.h>

#define PLUGIN (HIGH + 0x1000)
#define LIBC "7f0000000000-7f0000001000 r-xp 00000000 08:01 1 /usr/lib/libc\n"
#define OLD_PLUGIN "7f0000001000-7f0000002000 r-xp 00000000 08:01 2 /opt/old\n"
#define NEW_PLUGIN "7f0000001000-7f0000002000 r-xp 00000000 08:01 3 /opt/new\n"

static void do_nothing(void *context UNUSED) {}

static void seed_with_old_plugin(void) {
    host_show_process(10, "app", LIBC OLD_PLUGIN);
    replay_seed(&host.replay, do_nothing, NULL);
}

// Returns a time within the gap. The clock is then past it.
static uint64_t lose_records(void) {
    uint64_t start_ns = host_tick();
    uint64_t within_ns = host_tick();
    changes_note_gap(host.tracking.changes, start_ns, host_tick());
    host_tick();
    replay_fetch(&host.replay);
    return within_ns;
}

TEST(each_sample_meets_the_mappings_of_its_own_moment) {
    seed_with_old_plugin();
    uint64_t before_ns = host_tick();
    host_map(10, PLUGIN, 3, "/opt/new");
    uint64_t after_ns = host_tick();
    replay_fetch(&host.replay);
    assert_string_equal(host_code_at(10, PLUGIN, before_ns), "/opt/old");
    // As a sample that waits for the resolver does.
    struct space *held = processes_find(&host.replay.processes, 10)->space;
    held->references++;
    assert_string_equal(host_code_at(10, PLUGIN, after_ns), "/opt/new");
    assert_int_equal(host.remaps, 1);
    space_unref(held);
}

TEST(changes_from_different_rings_are_put_in_order) {
    seed_with_old_plugin();
    test_time_ns += 10 * NS_PER_MS;
    host_map(10, PLUGIN, 4, "/opt/last");
    test_time_ns -= 5 * NS_PER_MS;
    host_map(10, PLUGIN, 3, "/opt/new");
    test_time_ns += 10 * NS_PER_MS;
    assert_string_equal(host_code_now(10, PLUGIN), "/opt/last");
}

TEST(a_gap_costs_nothing_if_proc_agrees) {
    seed_with_old_plugin();
    assert_string_equal(host_code_at(10, PLUGIN, lose_records()), "/opt/old");
    assert_int_equal(host.gaps, 1);
}

TEST(a_mapping_that_changed_in_a_gap_is_unknown_until_the_scan) {
    seed_with_old_plugin();
    host_write(10, "maps", LIBC NEW_PLUGIN);
    assert_string_equal(host_code_at(10, PLUGIN, lose_records()), "unknown");
    assert_string_equal(host_code_now(10, PLUGIN), "/opt/new");
}

TEST(a_process_that_is_gone_after_a_gap_keeps_only_what_is_never_unloaded) {
    seed_with_old_plugin();
    host_hide_process(10);
    uint64_t time_ns = lose_records();
    assert_string_equal(host_code_at(10, PLUGIN, time_ns), "unknown");
    assert_string_equal(host_code_at(10, HIGH, time_ns), "/usr/lib/libc");
}

TEST(a_process_that_is_gone_after_losing_its_own_records_keeps_nothing) {
    seed_with_old_plugin();
    host_hide_process(10);
    changes_note_loss(host.tracking.changes, CHANGE_MAPPINGS_LOST, 10, host_tick());
    assert_string_equal(host_code_now(10, HIGH), "unknown");
}

TEST(a_flood_of_records_puts_only_its_own_process_in_doubt) {
    seed_with_old_plugin();
    host_show_process(20, "hog", LIBC);
    assert_string_equal(host_code_now(20, HIGH), "/usr/lib/libc");
    tenants_set_budget(host.tracking.tenants, BUDGET_RECORDS, NS_PER_MS, NS_PER_SEC);
    for (int i = 0; i < 200000; i++)
        host_map(20, PLUGIN, 2, "/opt/old");
    host_map(10, PLUGIN, 3, "/opt/new");
    host_catch_up();
    const struct processes *table = &host.replay.processes;
    assert_true(processes_is_in_doubt(table, processes_find(table, 20)));
    assert_false(processes_is_in_doubt(table, processes_find(table, 10)));
    assert_string_equal(host_code_now(10, PLUGIN), "/opt/new");
    assert_int_equal(host.gaps, 0);
}

static atomic_bool is_time_running;

static void *run_time(void *unused) {
    while (is_time_running && usleep(1000) == 0)
        test_time_ns += 20 * NS_PER_MS;
    return unused;
}

TEST(a_cgroup_file_that_hangs_holds_up_no_sample) {
    seed_with_old_plugin();
    assert_int_equal(unlinkat(host.proc.fd, "10/cgroup", 0), 0);
    assert_int_equal(mkfifoat(host.proc.fd, "10/cgroup", 0600), 0);
    // The daemon can open it, and then has nothing to read.
    CLEANUP(closep) int writer = openat(host.proc.fd, "10/cgroup", O_RDWR);
    assert_true(writer >= 0);
    test_time_ns += 60 * NS_PER_SEC;
    pthread_t thread;
    is_time_running = true;
    assert_int_equal(pthread_create(&thread, NULL, run_time, NULL), 0);
    const char *code = host_code_now(10, PLUGIN);
    is_time_running = false;
    pthread_join(thread, NULL);
    assert_string_equal(code, "/opt/old");
    assert_string_equal(processes_find(&host.replay.processes, 10)->identity->unit, "app.service");
    assert_int_equal(unlinkat(host.proc.fd, "10/cgroup", 0), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_sample_meets_the_mappings_of_its_own_moment,
                                        host_set_up, host_tear_down),
        cmocka_unit_test_setup_teardown(changes_from_different_rings_are_put_in_order, host_set_up,
                                        host_tear_down),
        cmocka_unit_test_setup_teardown(a_gap_costs_nothing_if_proc_agrees, host_set_up,
                                        host_tear_down),
        cmocka_unit_test_setup_teardown(a_mapping_that_changed_in_a_gap_is_unknown_until_the_scan,
                                        host_set_up, host_tear_down),
        cmocka_unit_test_setup_teardown(
            a_process_that_is_gone_after_a_gap_keeps_only_what_is_never_unloaded, host_set_up,
            host_tear_down),
        cmocka_unit_test_setup_teardown(
            a_process_that_is_gone_after_losing_its_own_records_keeps_nothing, host_set_up,
            host_tear_down),
        cmocka_unit_test_setup_teardown(a_flood_of_records_puts_only_its_own_process_in_doubt,
                                        host_set_up, host_tear_down),
        cmocka_unit_test_setup_teardown(a_cgroup_file_that_hangs_holds_up_no_sample, host_set_up,
                                        host_tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
