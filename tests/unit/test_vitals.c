#include "daemon/sources/vitals/signs.h"
#include "tests/unit/fake_root.h"

#define DISK(number, busy_ms) "   8 " #number " sd 1 2 3 4 5 6 7 8 9 " #busy_ms " 11 0 0 0 0\n"

static void write_pressure(const struct fake_root *proc, const char *path, int total_us) {
    char text[128];
    snprintf(text, sizeof text, "some avg10=1.00 total=%d\nfull avg10=0.00 total=7\n", total_us);
    fake_root_write(proc, path, text);
}

TEST(counters_become_shares_and_rates) {
    CLEANUP(fake_root_release) struct fake_root proc = fake_root_new();
    fake_root_write(&proc, "stat", "cpu  10 10 10 10 10 10 10 10 10 10\nprocs_running 1\n");
    fake_root_write(&proc, "meminfo", "MemFree: 1 kB\nMemAvailable:    9999999 kB\n");
    fake_root_write(&proc, "vmstat", "a 1\npswpin 5\npswpout 5\npgmajfault 100\noom_kill 1\n");
    fake_root_write(&proc, "diskstats", DISK(0, 1000) DISK(16, 50));
    write_pressure(&proc, "pressure/cpu", 1000);
    write_pressure(&proc, "pressure/memory", 1000);
    write_pressure(&proc, "pressure/io", 1000);
    struct vitals *vitals = vitals_new(proc.fd, NS_PER_SEC);

    fake_root_write(&proc, "stat", "cpu  110 30 60 130 70 20 30 30 90 10\nprocs_running 8\n");
    fake_root_write(&proc, "meminfo", "MemFree: 1 kB\nMemAvailable:     307200 kB\n");
    fake_root_write(&proc, "vmstat", "a 1\npswpin 25\npswpout 45\npgmajfault 700\noom_kill 4\n");
    fake_root_write(&proc, "diskstats", DISK(1, 999999) DISK(0, 1100) DISK(16, 1550));
    write_pressure(&proc, "pressure/cpu", 201000);
    write_pressure(&proc, "pressure/memory", 1000);
    write_pressure(&proc, "pressure/io", 2101000);
    struct vitals_reading reading = vitals_read(vitals, 3 * NS_PER_SEC);

    const uint64_t expected[VITAL_COUNT] = {
        [VITAL_CPU_BUSY] = 500,     [VITAL_CPU_STEAL] = 50,     [VITAL_RUN_QUEUE] = 7,
        [VITAL_PSI_CPU] = 100,      [VITAL_PSI_IO] = 1000,      [VITAL_MEMORY_AVAILABLE] = 300,
        [VITAL_SWAPPED_PAGES] = 30, [VITAL_MAJOR_FAULTS] = 300, [VITAL_DISK_BUSY] = 750,
        [VITAL_OOM_KILLS] = 3};
    assert_int_equal(reading.time_ns, NS_PER_SEC);
    assert_int_equal(reading.duration_ns, 2 * NS_PER_SEC);
    for (enum vital vital = 0; vital < VITAL_COUNT; vital++) {
        assert_true(reading.has[vital]);
        assert_int_equal(reading.values[vital], expected[vital]);
    }
    vitals_free(vitals);
}

TEST(what_the_host_lacks_is_absent_and_a_new_counter_is_no_jump) {
    CLEANUP(fake_root_release) struct fake_root proc = fake_root_new();
    fake_root_write(&proc, "vmstat", "a 1\npgmajfault 100\n");
    fake_root_write(&proc, "stat", "nonsense");
    struct vitals *vitals = vitals_new(proc.fd, NS_PER_SEC);
    fake_root_write(&proc, "vmstat", "a 1\npgmajfault 90\noom_kill 4\n");
    struct vitals_reading reading = vitals_read(vitals, 2 * NS_PER_SEC);
    for (enum vital vital = 0; vital < VITAL_COUNT; vital++)
        assert_int_equal(reading.has[vital], vital == VITAL_MAJOR_FAULTS);
    assert_int_equal(reading.values[VITAL_MAJOR_FAULTS], 0);
    vitals_free(vitals);
}

TEST(the_last_of_thousands_of_disks_counts) {
    CLEANUP(fake_root_release) struct fake_root proc = fake_root_new();
    struct vitals *vitals = NULL;
    for (int second = 1; second <= 2; second++) {
        CLEANUP(buffer_release) struct buffer text = {0};
        for (int disk = 0; disk < 5000; disk++)
            buffer_printf(&text, "7 %d loop 0 0 0 0 0 0 0 0 0 %d 0\n", disk,
                          disk == 4999 ? 400 * second : 0);
        fake_root_write(&proc, "diskstats", (char *)text.data);
        vitals = vitals ?: vitals_new(proc.fd, NS_PER_SEC);
    }
    assert_int_equal(vitals_read(vitals, 2 * NS_PER_SEC).values[VITAL_DISK_BUSY], 400);
    vitals_free(vitals);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_become_shares_and_rates),
        cmocka_unit_test(what_the_host_lacks_is_absent_and_a_new_counter_is_no_jump),
        cmocka_unit_test(the_last_of_thousands_of_disks_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
