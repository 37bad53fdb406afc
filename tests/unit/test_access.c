#include "core/process/access.h"
#include "tests/unit/fake_root.h"

#define STRANGER ((struct credentials){.uid = getuid() + 1})

static struct fake_root make_tree(void) {
    struct fake_root root = fake_root_new();
    fake_root_write(&root, "open/file", "");
    fake_root_write(&root, "closed/inner/file", "");
    static const char *const public[] = {".", "open", "open/file", "closed/inner",
                                         "closed/inner/file"};
    for (size_t i = 0; i < ARRAY_SIZE(public); i++)
        assert_int_equal(fchmodat(root.fd, public[i], 0755, 0), 0);
    assert_int_equal(symlinkat("/closed/inner", root.fd, "open/into"), 0);
    assert_int_equal(symlinkat("../../../../open/file", root.fd, "open/up"), 0);
    assert_int_equal(symlinkat("loop", root.fd, "open/loop"), 0);
    return root;
}

static int walk(struct credentials credentials, const struct fake_root *root, const char *path) {
    CLEANUP(closep) int handle = access_walk(&credentials, root->fd, path);
    if (handle < 0)
        return handle;
    return access_permits(&credentials, handle, R_OK) ? 0 : -EPERM;
}

TEST(every_folder_on_the_way_counts_also_through_links) {
    CLEANUP(fake_root_release) struct fake_root root = make_tree();
    assert_int_equal(walk(STRANGER, &root, "/open/file"), 0);
    assert_int_equal(walk(STRANGER, &root, "/closed/inner/file"), -EACCES);
    assert_int_equal(walk(STRANGER, &root, "/open/into/file"), -EACCES);
    assert_int_equal(walk((struct credentials){.uid = getuid()}, &root, "/open/into/file"), 0);
}

TEST(links_stay_in_the_root_and_end) {
    CLEANUP(fake_root_release) struct fake_root root = make_tree();
    assert_int_equal(walk(STRANGER, &root, "/open/up"), 0);
    assert_int_equal(walk(STRANGER, &root, "/../../etc/passwd"), -ENOENT);
    assert_int_equal(walk(STRANGER, &root, "/open/loop"), -ELOOP);
}

TEST(a_group_counts_only_for_its_members) {
    CLEANUP(fake_root_release) struct fake_root root = make_tree();
    struct stat status;
    assert_int_equal(fchmodat(root.fd, "open/file", 0640, 0), 0);
    assert_int_equal(fstatat(root.fd, "open/file", &status, 0), 0);
    assert_int_equal(walk(STRANGER, &root, "/open/file"), -EPERM);
    char text[128];
    snprintf(text, sizeof text, "Name:\tx\nUid:\t0\t0\t0\t%u\nGid:\t1\t1\t1\t%u\nGroups:\t9 %u \n",
             getuid() + 1, status.st_gid + 1, status.st_gid);
    fake_root_write(&root, "7/status", text);
    struct credentials member = CREDENTIALS_OF_ANYONE;
    credentials_read(root.fd, 7, &member);
    assert_int_equal(member.uid, getuid() + 1);
    assert_int_equal(walk(member, &root, "/open/file"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_folder_on_the_way_counts_also_through_links),
        cmocka_unit_test(links_stay_in_the_root_and_end),
        cmocka_unit_test(a_group_counts_only_for_its_members),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
