#include "core/process/cgroup_limit.h"
#include "core/process/procfs.h"
#include "tests/unit/fake_root.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static int describe_mapping(void *text, const struct procfs_mapping *mapping) {
    buffer_printf(text, "%d %jx %ju %s|", mapping->executable, (uintmax_t)mapping->offset,
                  (uintmax_t)mapping->inode, mapping->path);
    return 0;
}

TEST(odd_names_do_not_confuse_the_parsers) {
    CLEANUP(fake_root_release) struct fake_root proc = fake_root_new();
    CLEANUP(buffer_release) struct buffer text = {0};
    struct procfs_stat stat;
    fake_root_write(
        &proc, "7/maps",
        "1000-2000 r-xp 00003000 fe:01 77      /a b\\012c (deleted)\n2000-3000 rw-p 0 00:00 0 \n");
    assert_int_equal(procfs_visit_mappings(proc.fd, 7, describe_mapping, &text), 0);
    assert_string_equal(text.data, "1 3000 77 /a b\nc (deleted)|0 0 0 |");
    assert_int_equal(
        procfs_parse_stat("7 (a) Z (b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 -51 0 3 0 200 0", &stat), 0);
    assert_string_equal(stat.comm, "a) Z (b");
    assert_true(stat.state == 'S' && stat.threads == 3 && stat.start_ns == 2 * NS_PER_SEC);
}

TEST(cgroups_give_the_unit_and_the_container) {
    static const char *const cases[][3] = {
        {"0::/system.slice/redis-server.service\n", "redis-server.service", ""},
        {"0::/system.slice/docker-" ID ".scope/init.scope\n", "docker-" ID ".scope", ID},
        {"0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-" ID ".scope\n",
         "cri-containerd-" ID ".scope", ID},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", "libpod-conmon-" ID ".scope", ""},
        {"0::/user.slice/user-1000.slice/user@1000.service/app.slice/x.service\n",
         "user@1000.service", ""},
        {"4:memory:/docker/" ID "\n1:name=systemd:/\n0::/\n", "", ID},
        {"0::/lxc.payload.web/system.slice\n", "", "web"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(freep)
        struct identity *identity = identity_parse(2, cases[i][0]);
        assert_string_equal(identity->unit, cases[i][1]);
        assert_string_equal(identity->container, cases[i][2]);
        assert_int_equal(identity->uid, 2);
    }
}

TEST(our_memory_limit_is_that_of_our_own_cgroup) {
    CLEANUP(fake_root_release) struct fake_root root = fake_root_new();
    fake_root_write(&root, "proc/self/cgroup", "4:memory:/old\n0::/system.slice/profd.service\n");
    assert_true(cgroup_memory_limit(root.fd) == UINT64_MAX);
    fake_root_write(&root, "sys/fs/cgroup/system.slice/profd.service/memory.max", "max\n");
    assert_true(cgroup_memory_limit(root.fd) == UINT64_MAX);
    fake_root_write(&root, "sys/fs/cgroup/system.slice/profd.service/memory.max", "536870912\n");
    assert_int_equal(cgroup_memory_limit(root.fd), 512 * MIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_names_do_not_confuse_the_parsers),
        cmocka_unit_test(cgroups_give_the_unit_and_the_container),
        cmocka_unit_test(our_memory_limit_is_that_of_our_own_cgroup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
