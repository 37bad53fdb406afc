#include "daemon/recorder/tracking/audit.h"
#include "tests/unit/fake_host.h"

static struct process *process_of(uint32_t pid) {
    return processes_find(&host.replay.processes, pid);
}

static void start_program(uint32_t pid, const char *comm) {
    host_show_process(pid, comm, "7f0000000000-7f0000001000 r-xp 00000000 08:01 1 /bin/app\n");
    assert_string_equal(host_code_now(pid, HIGH), "/bin/app");
}

TEST(a_child_shares_its_parents_mappings_until_either_maps_more) {
    start_program(10, "parent");
    host_fork(10, 11, 11);
    assert_string_equal(host_code_now(11, HIGH), "/bin/app");
    assert_ptr_equal(process_of(10)->space, process_of(11)->space);
    host_map(11, HIGH + 0x1000, 2, "/lib/childs");
    assert_string_equal(host_code_now(11, HIGH + 0x1000), "/lib/childs");
    assert_string_equal(host_code_now(10, HIGH + 0x1000), "unknown");
    assert_string_equal(process_of(11)->comm, "parent");
}

TEST(an_exec_leaves_nothing_of_the_old_program) {
    start_program(10, "shell");
    host_exec(10, "tool");
    host_map(10, HIGH + 0x5000, 2, "/bin/tool");
    assert_string_equal(host_code_now(10, HIGH), "unknown");
    assert_string_equal(process_of(10)->comm, "tool");
    assert_string_equal(process_of(10)->executable, "/bin/tool");
}

TEST(a_process_lasts_as_long_as_any_thread_and_keeps_its_name_a_little_longer) {
    start_program(10, "server");
    host_fork(10, 10, 12);
    host_exit(10, 10);
    assert_string_equal(host_code_now(10, HIGH), "/bin/app");
    host_exit(10, 12);
    host_catch_up();
    assert_null(process_of(10)->space);
    assert_string_equal(process_of(10)->comm, "server");
    processes_reap(&host.replay.processes, test_now() + 10 * NS_PER_SEC);
    assert_null(process_of(10));
}

TEST(moved_code_has_no_stale_file) {
    start_program(10, "host");
    host_hide_process(10);
    changes_add(host.tracking.changes,
                (struct change){.time_ns = host_tick(),
                                .kind = CHANGE_MOVE,
                                .pid = 10,
                                .range = {.start = HIGH, .end = HIGH + 0x1000}});
    assert_string_equal(host_code_now(10, HIGH), "unknown");
}

TEST(a_hogs_dead_mappings_cost_only_itself_and_a_scan_clears_them) {
    tenants_set_budget(host.tracking.tenants, BUDGET_MEMORY, MIB, 0);
    start_program(10, "hog");
    start_program(20, "bystander");
    size_t most = 0;
    for (uint64_t i = 1; i < 20000; i++) {
        host_map(10, HIGH + i * 0x2000, 0, "//anon");
        host_catch_up();
        tenants_advance(host.tracking.tenants, test_now());
        most = MAX(most, process_of(10)->space ? process_of(10)->space->ranges.count : 0);
    }
    assert_in_range(most, 2048, MIB / 2 / 96);
    host_map(20, HIGH + 0x1000, 2, "/lib/new");
    assert_string_equal(host_code_now(20, HIGH + 0x1000), "/lib/new");
    assert_string_equal(host_code_now(10, HIGH), "/bin/app");
    assert_int_equal(process_of(10)->space->ranges.count, 1);
    struct refusal refusal;
    assert_true(tenants_take_refusal(host.tracking.tenants, &refusal));
    assert_string_equal(refusal.cgroup, "/system.slice/hog.service");
    assert_false(tenants_take_refusal(host.tracking.tenants, &refusal));
}

TEST(a_storm_of_threads_leaves_a_bounded_table) {
    start_program(10, "storm");
    for (uint32_t tid = 100; tid < 30000; tid++) {
        host_fork(10, 10, tid);
        host_exit(10, tid);
        test_time_ns -= 2 * NS_PER_MS - 2;
        if (tid % 1000 == 0)
            host_catch_up();
    }
    test_time_ns += NS_PER_SEC;
    host_catch_up();
    assert_in_range(HASH_COUNT(host.replay.processes.by_tid), 1, 5000);
}

TEST(all_that_a_process_was_charged_comes_back) {
    start_program(10, "parent");
    struct tenant *tenant = process_of(10)->tenant;
    int64_t room = tenant_room(tenant, BUDGET_MEMORY);
    host_fork(10, 11, 11);
    host_fork(11, 11, 12);
    host_map(11, HIGH + 0x1000, 0, "//anon");
    host_exit(11, 12);
    host_exit(11, 11);
    host_catch_up();
    assert_true(tenant_room(tenant, BUDGET_MEMORY) < room);
    processes_reap(&host.replay.processes, test_now() + 10 * NS_PER_SEC);
    assert_int_equal(tenant_room(tenant, BUDGET_MEMORY), room);
}

TEST(the_audit_ends_a_process_whose_exit_was_lost) {
    start_program(10, "lost");
    start_program(20, "alive");
    host_hide_process(10);
    changes_note_gap(host.tracking.changes, host_tick(), host_tick());
    host_catch_up();
    audit_run(&(struct audit){0}, &host.replay, test_now());
    assert_int_equal(process_of(10)->live_threads, 0);
    assert_int_equal(process_of(20)->live_threads, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_child_shares_its_parents_mappings_until_either_maps_more,
                                        host_set_up, host_tear_down),
        cmocka_unit_test_setup_teardown(an_exec_leaves_nothing_of_the_old_program, host_set_up,
                                        host_tear_down),
        cmocka_unit_test_setup_teardown(
            a_process_lasts_as_long_as_any_thread_and_keeps_its_name_a_little_longer, host_set_up,
            host_tear_down),
        cmocka_unit_test_setup_teardown(moved_code_has_no_stale_file, host_set_up, host_tear_down),
        cmocka_unit_test_setup_teardown(
            a_hogs_dead_mappings_cost_only_itself_and_a_scan_clears_them, host_set_up,
            host_tear_down),
        cmocka_unit_test_setup_teardown(a_storm_of_threads_leaves_a_bounded_table, host_set_up,
                                        host_tear_down),
        cmocka_unit_test_setup_teardown(all_that_a_process_was_charged_comes_back, host_set_up,
                                        host_tear_down),
        cmocka_unit_test_setup_teardown(the_audit_ends_a_process_whose_exit_was_lost, host_set_up,
                                        host_tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
