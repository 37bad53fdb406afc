// Whose trouble a kill or a wait is, and what a Wait= rule makes of that.
#include "daemon/rules/oom_log.h"
#include "daemon/rules/wait.h"
#include "tests/unit/test.h"

static void expect_tenant(const char *cgroup, uint32_t uid, const char *name) {
    struct tenant_id tenant = tenant_id_of(cgroup, uid);
    assert_string_equal(tenant.name, name);
}

TEST(cgroups_that_a_tenant_can_make_do_not_make_new_tenants) {
    expect_tenant("/system.slice/db.service", 0, "db.service");
    expect_tenant("/system.slice/db.service/user-7.slice/x.scope", 9, "db.service (user 9)");
    expect_tenant("/user.slice/user-1000.slice/user@1000.service/a.service", 100999, "user 1000");
    expect_tenant("/user.slice/user-1000.slice/session-4.scope", 0, "user 1000");
    expect_tenant("user@1000.service", TENANT_NO_UID, "user 1000");
    expect_tenant("session-5.scope", 1000, "user 1000");
    expect_tenant("/kubepods.slice/kubepods-pod12.slice/cri-3.scope", 0, "kubepods-pod12.slice");
    expect_tenant("/kubepods/burstable/pod12/3", 0, "/kubepods/burstable/pod12");
    expect_tenant("/", 5, "/ (user 5)");
    expect_tenant("", TENANT_NO_UID, "an unknown cgroup");
    assert_int_equal(tenant_id_of("/jobs/1", 5).group_id, tenant_id_of("/jobs/2", 5).group_id);
}

#define SUMMARY(cpuset, cgroup, pid)                                                               \
    "6,1,5000000,-;oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=" cpuset            \
    ",mems_allowed=0,oom_memcg=" cgroup ",task_memcg=" cgroup ",task=a,pid=1,pid=" pid ",uid=9\n"
#define KILL(cause, pid, name)                                                                     \
    "3,2,5000100,-;" cause ": Killed process " pid " (" name                                       \
    ") total-vm:90kB, anon-rss:8kB, file-rss:1kB, shmem-rss:0kB, UID:9 pgtables:4kB\n"
#define OF_CGROUP "Memory cgroup out of memory"

static struct oom_kill kill_after(const char *earlier, const char *record) {
    struct oom_log log = {0};
    struct oom_kill kill;
    assert_false(oom_log_read(&log, earlier, &kill));
    assert_true(oom_log_read(&log, record, &kill));
    return kill;
}

TEST(a_kill_belongs_to_the_cgroup_that_reached_its_limit) {
    struct oom_kill kill =
        kill_after(SUMMARY("/", "/system.slice/db.service", "71"), KILL(OF_CGROUP, "71", "java"));
    assert_false(kill.is_of_host);
    assert_string_equal(kill.tenant.name, "db.service (user 9)");
    assert_string_equal(kill.name, "java");
    assert_int_equal(kill.pid, 71);
    assert_int_equal(kill.size_bytes, 8 * KIB);

    kill = kill_after(
        "6,1,5000000,-;Tasks in /db.service are going to be killed due to memory.oom.group set\n",
        KILL(OF_CGROUP, "72", "java"));
    assert_string_equal(kill.tenant.name, "db.service (user 9)");
    kill = kill_after(SUMMARY("/", "/db.service", "71"), KILL(OF_CGROUP, "72", "java"));
    assert_string_equal(kill.tenant.name, "an unknown cgroup (user 9)");
    assert_true(kill_after("", KILL("Out of memory", "71", "java")).is_of_host);
}

TEST(names_cannot_pass_for_the_kernels_words) {
    struct oom_kill kill =
        kill_after(SUMMARY("x,oom_memcg=", "/user-9.slice/x,task_memcg=/db.service", "71"),
                   KILL(OF_CGROUP, "71", ") total-vm: UID:0"));
    assert_string_equal(kill.tenant.name, "user 9");
    assert_string_equal(kill.name, ") total-vm: UID:0");
    // A program's records have a facility, which raises the number in front.
    assert_false(oom_log_read(&(struct oom_log){0}, "4" KILL("Out of memory", "1", "x"), &kill));
}

static void count_trigger(void *count, const struct trigger *trigger UNUSED) {
    (*(int *)count)++;
}

static void stall(struct rules *rules, const char *unit) {
    struct long_wait wait = {
        .comm = "worker", .process = "worker", .duration_ns = NS_PER_SEC, .length_ns = NS_PER_SEC};
    snprintf(wait.unit, sizeof wait.unit, "%s", unit);
    snprintf(wait.cgroup, sizeof wait.cgroup, "/system.slice/%s", unit);
    rules_wait_report(rules, &wait);
}

TEST(a_neighbours_stalls_do_not_use_up_a_wait_rule_even_across_a_reload) {
    static const struct rules_config config = {.count = 1,
                                               .rules = {{.name = "stall",
                                                          .kind = RULE_WAIT,
                                                          .wait_ns = NS_PER_SEC,
                                                          .cooldown_ns = 3600 * NS_PER_SEC,
                                                          .max_per_day = 1,
                                                          .is_enabled = true}}};
    CLEANUP(rules_freep) struct rules *old = NULL, *rules = NULL;
    int triggers = 0;
    struct rule_sink sink = {.submit = count_trigger, .context = &triggers};
    struct error error;
    assert_int_equal(rules_new(NULL, &sink, &config, &old, &error), 0);
    assert_int_equal(rules_new(NULL, &sink, &config, &rules, &error), 0);
    for (int i = 0; i < 10; i++)
        stall(old, "noisy.service");
    rules_take_over(rules, old);
    stall(rules, "db.service");
    stall(rules, "db.service");
    stall(rules, "noisy.service");
    assert_int_equal(triggers, 2);
    const struct held_back *held_back = rules->list[0].record.held_back;
    assert_string_equal(held_back[0].who, "noisy.service");
    assert_int_equal(held_back[0].count, 10);
    assert_string_equal(held_back[1].who, "db.service");
    assert_int_equal(held_back[1].count, 1);
    assert_int_equal(held_back[2].count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cgroups_that_a_tenant_can_make_do_not_make_new_tenants),
        cmocka_unit_test(a_kill_belongs_to_the_cgroup_that_reached_its_limit),
        cmocka_unit_test(names_cannot_pass_for_the_kernels_words),
        cmocka_unit_test(a_neighbours_stalls_do_not_use_up_a_wait_rule_even_across_a_reload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
