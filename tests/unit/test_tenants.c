#include "daemon/recorder/tracking/tenants.h"
#include "tests/unit/test.h"

#define SIZE 1000000
#define FADE_NS (10 * NS_PER_SEC)

DEFINE_CLEANUP(struct tenants, tenants_free)

static struct tenants *new_tenants(uint64_t fade_ns) {
    struct tenants *tenants = tenants_new(2, 1024);
    tenants_set_budget(tenants, BUDGET_HISTORY, SIZE, fade_ns);
    tenants_advance(tenants, NS_PER_SEC);
    return tenants;
}

static struct tenant *find(struct tenants *tenants, uint32_t uid, const char *cgroup) {
    char line[256];
    snprintf(line, sizeof line, "0::%s\n", cgroup);
    CLEANUP(freep) struct identity *identity = identity_parse(uid, line);
    return tenants_find(tenants, identity);
}

static int64_t take_all(struct tenant *tenant, bool is_greedy) {
    struct claim claim = {
        .budget = BUDGET_HISTORY, .amount = 100, .pid = 7, .is_greedy = is_greedy};
    int64_t taken = 0;
    while (tenant_claim(tenant, claim))
        taken += claim.amount;
    return taken;
}

TEST(a_lone_tenant_gets_half_and_a_greedy_process_leaves_its_neighbours_some) {
    CLEANUP(tenants_freep) struct tenants *tenants = new_tenants(0);
    struct tenant *tenant = find(tenants, 5, "/system.slice/a.service");
    assert_in_range(take_all(tenant, true), 374000, 375000);
    assert_in_range(take_all(tenant, false), 124000, 126000);
    tenant_charge(tenant, BUDGET_HISTORY, -SIZE / 2);
    assert_int_equal(tenant_room(tenant, BUDGET_HISTORY), SIZE / 2);
}

TEST(neither_cgroups_nor_uids_multiply_a_users_share) {
    CLEANUP(tenants_freep) struct tenants *tenants = new_tenants(0);
    int64_t taken = 0;
    for (uint32_t i = 0; i < 5000; i++) {
        char cgroup[128];
        snprintf(cgroup, sizeof cgroup, "/user.slice/user-1000.slice/user@1000.service/%u.scope",
                 i);
        taken += take_all(find(tenants, 100000 + i, cgroup), false);
    }
    assert_in_range(taken, SIZE / 2, SIZE / 4 * 3);
    assert_true(tenant_room(find(tenants, 5, "/system.slice/a.service"), BUDGET_HISTORY) >=
                SIZE / 8);
}

TEST(an_overdraft_is_its_tenants_own_and_is_repaid_within_a_minute_or_so) {
    CLEANUP(tenants_freep) struct tenants *tenants = new_tenants(FADE_NS);
    struct tenant *hog = find(tenants, 5, "/system.slice/hog.service");
    tenant_charge(hog, BUDGET_HISTORY, 1000 * (int64_t)SIZE);
    assert_int_equal(tenant_room(find(tenants, 6, "/system.slice/a.service"), BUDGET_HISTORY),
                     SIZE / 4);
    uint64_t second = 1;
    while (tenant_room(hog, BUDGET_HISTORY) <= 0) {
        tenants_advance(tenants, ++second * NS_PER_SEC);
        hog = find(tenants, 5, "/system.slice/hog.service");
    }
    assert_in_range(second, 55, 70);
}

TEST(spending_that_fades_gives_a_steady_rate) {
    CLEANUP(tenants_freep) struct tenants *tenants = new_tenants(FADE_NS);
    struct tenant *tenant = find(tenants, 5, "/system.slice/a.service");
    take_all(tenant, false);
    int64_t taken = 0;
    for (uint64_t second = 2; second < 22; second++) {
        tenants_advance(tenants, second * NS_PER_SEC);
        taken += take_all(tenant, false);
    }
    assert_in_range(taken, SIZE - 2000, SIZE + 2000);
}

TEST(refusals_say_who_and_are_taken_once) {
    CLEANUP(tenants_freep) struct tenants *tenants = new_tenants(0);
    struct tenant *tenant = find(tenants, 5, "/system.slice/a.service/worker");
    take_all(tenant, false);
    tenant_count_refusals(tenant, BUDGET_HISTORY, 8, 2);
    struct refusal refusal;
    assert_true(tenants_take_refusal(tenants, &refusal));
    assert_true(refusal.budget == BUDGET_HISTORY && refusal.uid == 5);
    assert_true(refusal.pid == 8 && refusal.count == 3);
    assert_string_equal(refusal.cgroup, "/system.slice/a.service/worker");
    assert_false(tenants_take_refusal(tenants, &refusal));
}

TEST(tenants_that_hold_nothing_make_room_for_new_ones) {
    CLEANUP(tenants_freep) struct tenants *tenants = new_tenants(0);
    struct tenant *lasting = find(tenants, 5, "/system.slice/a.service");
    tenant_charge(lasting, BUDGET_MEMORY, 1);
    for (uint32_t i = 0; i < 3 * TENANTS_MAX; i++) {
        char cgroup[64];
        snprintf(cgroup, sizeof cgroup, "/system.slice/run-%u.service", i);
        tenants_advance(tenants, (2 + i) * NS_PER_SEC);
        assert_in_range(tenant_numbers(find(tenants, 0, cgroup)).tenant, 2, 100);
    }
    assert_ptr_equal(find(tenants, 5, "/system.slice/a.service"), lasting);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_tenant_gets_half_and_a_greedy_process_leaves_its_neighbours_some),
        cmocka_unit_test(neither_cgroups_nor_uids_multiply_a_users_share),
        cmocka_unit_test(an_overdraft_is_its_tenants_own_and_is_repaid_within_a_minute_or_so),
        cmocka_unit_test(spending_that_fades_gives_a_steady_rate),
        cmocka_unit_test(refusals_say_who_and_are_taken_once),
        cmocka_unit_test(tenants_that_hold_nothing_make_room_for_new_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
