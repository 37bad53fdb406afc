// A rule's limits: For=, Cooldown= and MaxPerDay=, for the host and for tenants.
#include "daemon/rules/gate.h"
#include "tests/unit/test.h"

#define HOUR (3600 * NS_PER_SEC)

static const struct rule_config defaults = {.cooldown_ns = 300 * NS_PER_SEC, .max_per_day = 24};

static enum gate_state pass_for(struct gate *gate, const struct rule_config *rule,
                                const struct tenant_id *tenant, uint64_t second) {
    uint64_t delay_ns;
    struct gate_occurrence occurrence = {
        .tenant = tenant, .start_ns = (second - 1) * NS_PER_SEC, .now_ns = second * NS_PER_SEC};
    return gate_pass(gate, rule, occurrence, &delay_ns);
}

static enum gate_state pass(struct gate *gate, const struct rule_config *rule, uint64_t second) {
    return pass_for(gate, rule, NULL, second);
}

static struct tenant_id numbered_unit(uint64_t number) {
    char unit[48];
    snprintf(unit, sizeof unit, "run-%ju.service", (uintmax_t)number);
    return tenant_id_of(unit, 0);
}

TEST(a_condition_must_hold_without_a_break) {
    struct rule_config rule = {.for_ns = 3 * NS_PER_SEC, .max_per_day = 9};
    struct gate gate = {0};
    assert_int_equal(pass(&gate, &rule, 10), GATE_HOLDING);
    assert_int_equal(pass(&gate, &rule, 11), GATE_HOLDING);
    gate_clear(&gate);
    assert_int_equal(gate_state(&gate, &rule, NULL, 12 * NS_PER_SEC), GATE_ARMED);
    assert_int_equal(pass(&gate, &rule, 13), GATE_HOLDING);
    assert_int_equal(pass(&gate, &rule, 14), GATE_HOLDING);
    assert_int_equal(pass(&gate, &rule, 20), GATE_HOLDING);
    assert_int_equal(pass(&gate, &rule, 21), GATE_HOLDING);
    assert_int_equal(pass(&gate, &rule, 22), GATE_ARMED);
    assert_int_equal(gate_fired_count(&gate), 1);
}

TEST(a_condition_that_never_ends_fires_within_both_limits) {
    struct rule_config rule = {.cooldown_ns = HOUR, .max_per_day = 3};
    struct gate gate = {0};
    for (uint64_t minute = 0; minute < 1400 * 1440; minute++) {
        enum gate_state state_now = pass(&gate, &rule, 1 + 60 * minute);
        assert_int_equal(state_now == GATE_ARMED, minute % 1440 <= 120 && minute % 60 == 0);
        if (minute < 1440 && state_now != GATE_ARMED)
            assert_int_equal(state_now, minute < 120 ? GATE_COOLING : GATE_EXHAUSTED);
    }
    assert_true(gate_fired_count(&gate) > GATE_MEMORY);
}

TEST(a_tenant_uses_up_only_its_own_cooldown_and_count) {
    struct gate gate = {0};
    struct tenant_id noisy = numbered_unit(1), quiet = numbered_unit(2);
    assert_int_equal(pass_for(&gate, &defaults, &noisy, 10), GATE_ARMED);
    assert_int_equal(pass_for(&gate, &defaults, &noisy, 12), GATE_COOLING);
    assert_int_equal(pass(&gate, &defaults, 12), GATE_ARMED);
    assert_int_equal(pass_for(&gate, &defaults, &quiet, 12), GATE_ARMED);
    for (uint64_t second = 20; second < 40000; second += 10)
        pass_for(&gate, &defaults, &noisy, second);
    assert_int_equal(gate_fired_count(&gate), 2 + 24);
    assert_int_equal(pass_for(&gate, &defaults, &noisy, 40000), GATE_EXHAUSTED);
    assert_int_equal(pass(&gate, &defaults, 40000), GATE_ARMED);
    assert_int_equal(pass_for(&gate, &defaults, &quiet, 40000), GATE_ARMED);
    assert_int_equal(pass_for(&gate, &defaults, &noisy, 86400 + 10), GATE_ARMED);
}

TEST(a_unit_with_many_users_leaves_room_for_its_neighbours) {
    struct gate gate = {0};
    struct tenant_id neighbour = numbered_unit(1);
    assert_int_equal(pass_for(&gate, &defaults, &neighbour, 1), GATE_ARMED);
    for (uint32_t uid = 1; uid < 1000; uid++) {
        struct tenant_id tenant = tenant_id_of("container.scope", uid);
        pass_for(&gate, &defaults, &tenant, 10 * (uint64_t)uid);
    }
    assert_int_equal(gate_fired_count(&gate), 1 + 48);
    assert_int_equal(pass_for(&gate, &defaults, &neighbour, 10000), GATE_ARMED);
}

TEST(the_last_snapshots_of_a_day_are_for_those_who_have_had_none) {
    struct gate gate = {0};
    for (uint64_t turn = 1; turn < 4000; turn++) {
        struct tenant_id tenant = numbered_unit(turn % 10);
        pass_for(&gate, &defaults, &tenant, 10 * turn);
    }
    assert_int_equal(gate.tenant_snapshots.count, 72);
    struct tenant_id newcomer = numbered_unit(99);
    assert_int_equal(pass_for(&gate, &defaults, &newcomer, 40000), GATE_ARMED);
}

TEST(endless_new_tenants_take_a_bounded_number_and_leave_the_host_alone) {
    struct gate gate = {0};
    for (uint64_t second = 1; second < 20000; second++) {
        struct tenant_id tenant = numbered_unit(second);
        pass_for(&gate, &defaults, &tenant, second);
    }
    assert_int_equal(gate_fired_count(&gate), 96);
    assert_int_equal(pass(&gate, &defaults, 20000), GATE_ARMED);
}

TEST(trouble_that_hits_many_tenants_at_once_costs_two_snapshots) {
    struct gate gate = {0};
    for (uint64_t i = 0; i < 500; i++) {
        struct tenant_id tenant = numbered_unit(i);
        uint64_t time_ns = HOUR + i * NS_PER_MS, delay_ns;
        struct gate_occurrence occurrence = {
            .tenant = &tenant, .start_ns = time_ns, .now_ns = time_ns};
        assert_int_equal(gate_pass(&gate, &defaults, occurrence, &delay_ns), GATE_ARMED);
        assert_int_equal(time_ns + delay_ns, i == 0 ? HOUR : HOUR + GATE_SPACING_NS);
    }
    assert_int_equal(gate.tenant_snapshots.count, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_condition_must_hold_without_a_break),
        cmocka_unit_test(a_condition_that_never_ends_fires_within_both_limits),
        cmocka_unit_test(a_tenant_uses_up_only_its_own_cooldown_and_count),
        cmocka_unit_test(a_unit_with_many_users_leaves_room_for_its_neighbours),
        cmocka_unit_test(the_last_snapshots_of_a_day_are_for_those_who_have_had_none),
        cmocka_unit_test(endless_new_tenants_take_a_bounded_number_and_leave_the_host_alone),
        cmocka_unit_test(trouble_that_hits_many_tenants_at_once_costs_two_snapshots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
