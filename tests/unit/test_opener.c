#include "daemon/base/opener.h"
#include "tests/unit/fake_clock.h"
#include "tests/unit/test.h"

#include <fcntl.h>
#include <semaphore.h>

struct test_job {
    struct job job;
    bool hangs;
    atomic_bool has_run;
};

static struct opener *opener;
static sem_t begun, released;
static int hung_count;

static void poll_nothing(void *context UNUSED) {}

static void run(struct job *job) {
    struct test_job *test_job = CONTAINER_OF(job, struct test_job, job);
    test_job->has_run = true;
    if (test_job->hangs) {
        sem_post(&begun);
        sem_wait(&released);
    }
}

static void destroy(struct job *job) {
    free(job);
}

static struct test_job *submit(struct job job, bool hangs) {
    struct test_job *test_job = calloc(1, sizeof *test_job);
    test_job->job = job;
    test_job->job.run = run;
    test_job->job.destroy = destroy;
    test_job->hangs = hangs;
    opener_submit(opener, &test_job->job);
    return test_job;
}

static struct resource mount_of(uint64_t device, uint32_t tenant) {
    return (struct resource){
        .kind = RESOURCE_MOUNT, .id = device, .owner = {.tenant = tenant, .group = tenant}};
}

static bool runs(struct resource resource) {
    struct test_job *job = submit((struct job){.resource = resource}, false);
    assert_true(opener_wait(opener, &job->job, UINT64_MAX));
    bool has_run = job->has_run;
    opener_drop(opener, &job->job);
    return has_run;
}

// Leaves a thread stuck on the resource, and another in its place.
static void hang_on(struct resource resource) {
    struct test_job *job = submit((struct job){.resource = resource, .is_optional = true}, true);
    sem_wait(&begun);
    test_time_ns += OPENER_STUCK_NS + 1;
    assert_false(opener_wait(opener, &job->job, UINT64_MAX));
    opener_drop(opener, &job->job);
    hung_count++;
}

static void release_all(void) {
    for (; hung_count > 0; hung_count--)
        sem_post(&released);
}

static int set_up(void **state UNUSED) {
    sem_init(&begun, 0, 0);
    sem_init(&released, 0, 0);
    return opener_new((struct opener_settings){.now = test_now, .poll = poll_nothing}, &opener);
}

static int tear_down(void **state UNUSED) {
    release_all();
    while (!opener_free(opener)) {
    }
    return 0;
}

TEST(a_stuck_thread_is_replaced_and_only_its_owners_resource_is_refused) {
    hang_on(mount_of(40, 1));
    assert_false(runs(mount_of(40, 1)));
    assert_true(runs(mount_of(41, 1)));
    assert_true(runs(mount_of(40, 2)));
    release_all();
    while (!runs(mount_of(40, 1)))
        usleep(1000);
}

TEST(one_tenant_can_not_use_up_the_threads) {
    uint64_t device = 40;
    while (device < 200 && runs(mount_of(device, 1)))
        hang_on(mount_of(device++, 1));
    assert_int_equal(hung_count, 4);
    assert_true(runs(mount_of(device, 2)));
    struct resource disk = mount_of(0x801, 1);
    disk.kind = RESOURCE_DISK;
    assert_true(runs(disk));
}

TEST(closing_a_file_on_a_stuck_mount_waits_until_that_is_back) {
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    hang_on(mount_of(40, 1));
    opener_close(opener, ends[1], mount_of(40, 1));
    assert_true(runs(mount_of(41, 2)));
    char byte;
    assert_int_equal(read(ends[0], &byte, 1), -1);
    release_all();
    while (read(ends[0], &byte, 1) != 0)
        usleep(1000);
    close(ends[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            a_stuck_thread_is_replaced_and_only_its_owners_resource_is_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(one_tenant_can_not_use_up_the_threads, set_up, tear_down),
        cmocka_unit_test_setup_teardown(closing_a_file_on_a_stuck_mount_waits_until_that_is_back,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
