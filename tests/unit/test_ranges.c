#include "core/process/ranges.h"
#include "tests/unit/test.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_range_replaces_exactly_what_it_covers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
