#include "core/process/procfs.h"
#include "core/process/ranges.h"
#include "daemon/resolver/child/sandbox.h"
#include "tests/unit/fake_root.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(a_new_range_replaces_exactly_what_it_covers) {
    CLEANUP(ranges_release) struct ranges ranges = {0};
    uint64_t owners[300] = {0}, offsets[300] = {0}, seed = 1;
    for (uint64_t owner = 1; owner < 2000; owner++) {
        uint64_t start = test_random(&seed, 250), end = start + test_random(&seed, 50);
        assert_int_equal(ranges_insert(&ranges, (struct range){start, end, owner * 1000, owner}),
                         0);
        for (uint64_t at = 0; at < ARRAY_SIZE(owners); at++) {
            if (at >= start && at < end) {
                owners[at] = owner;
                offsets[at] = owner * 1000 + at - start;
            }
            const struct range *range = ranges_find(&ranges, at);
            assert_int_equal(range ? range->owner : 0, owners[at]);
            assert_int_equal(range ? range->offset + at - range->start : 0, offsets[at]);
        }
    }
}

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

static bool is_refused(long result) {
    return result < 0 && errno == EPERM;
}

TEST(the_sandbox_allows_no_file_and_no_socket) {
    int status, pipe_fds[2];
    char byte;
    struct stat file;
    assert_int_equal(pipe(pipe_fds), 0);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        _exit(!(sandbox_enter() == 0 && write(pipe_fds[1], "x", 1) == 1 &&
                read(pipe_fds[0], &byte, 1) == 1 && is_refused(open("/dev/null", O_RDONLY)) &&
                is_refused(stat("/", &file)) && is_refused(socket(AF_INET, SOCK_STREAM, 0)) &&
                is_refused(socket(AF_UNIX, SOCK_STREAM, 0)) && is_refused(kill(parent, 0)) &&
                is_refused(execl("/bin/false", "false", NULL))));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_range_replaces_exactly_what_it_covers),
        cmocka_unit_test(odd_names_do_not_confuse_the_parsers),
        cmocka_unit_test(cgroups_give_the_unit_and_the_container),
        cmocka_unit_test(the_sandbox_allows_no_file_and_no_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
