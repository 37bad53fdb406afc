#include "tests/unit/test.h"

#include "client/view/cli/clock.h"
#include "client/view/query/paths.h"
#include "client/view/query/reservoir.h"

#define SECOND ((int64_t)NS_PER_SEC)

TEST(a_reservoir_keeps_each_item_equally_often) {
    enum {
        ITEMS = 100,
        KEPT = 10,
        TRIALS = 20000
    };
    double counts[ITEMS] = {0}, chi_square = 0, expected = (double)TRIALS * KEPT / ITEMS;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct reservoir reservoir = reservoir_make(KEPT, seed);
        uint64_t slots[KEPT] = {0}, slot;
        for (uint64_t item = 0; item < ITEMS; item++)
            if (reservoir_offer(&reservoir, &slot))
                slots[slot] = item;
        for (int i = 0; i < KEPT; i++)
            counts[slots[i]]++;
    }
    for (int i = 0; i < ITEMS; i++)
        chi_square += (counts[i] - expected) * (counts[i] - expected) / expected;
    // With 99 degrees of freedom, one fair source in a thousand exceeds 148.
    assert_true(chi_square < 148);
}

TEST(a_path_has_each_function_of_its_stack_once_in_any_order_of_rows) {
    enum {
        FUNCTIONS = 12,
        STACKS = 2000
    };
    CLEANUP(slice_release) struct slice slice = slice_make();
    uint64_t seed = 1;
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        struct chunk_frame frame = {
            .name = must(chunk_intern_string(slice.chunk, (char[]){'a' + i, 0}))};
        must(chunk_intern(slice.chunk, CHUNK_FRAMES, &frame));
    }
    for (uint32_t i = 1; i <= STACKS; i++) {
        struct chunk_stack stack = {test_random(&seed, i), 1 + test_random(&seed, FUNCTIONS)};
        must(table_append(&slice.chunk->tables[CHUNK_STACKS], &stack));
    }
    slice_reset_memos(&slice);
    CLEANUP(catalog_release) struct catalog catalog = catalog_make(DETAIL_NAME);
    CLEANUP(paths_release) struct paths paths = paths_make();
    paths_build(&paths, &catalog, &slice);
    for (uint32_t stack = 1; stack <= STACKS; stack++) {
        uint32_t frames[CHUNK_MAX_DEPTH], expected = 0, found = 0;
        for (uint32_t i = stack_frames(chunk_stacks(slice.chunk), stack, frames); i-- > 0;)
            expected |= 1U << catalog_add_frame(&catalog, &slice, frames[i]);
        EACH_LINK (link, &paths, stack)
            found += 1U << link->frame;
        assert_int_equal(found, expected);
    }
}

TEST(a_printed_span_reads_back_as_one_that_holds_it) {
    setenv("TZ", "ODD-5:45", true);
    tzset();
    const struct span recorded = {1800000000 * SECOND, 1800036000 * SECOND};
    uint64_t seed = 2;
    for (int i = 0; i < 1000; i++) {
        int64_t start_ns =
            recorded.start_ns + test_random(&seed, 35000) * SECOND + test_random(&seed, SECOND);
        struct span span = {start_ns, start_ns + 1 + test_random(&seed, 2 * SECOND)}, read;
        assert_int_equal(clock_parse_span(clock_span(span).text, recorded, 0, &read), 0);
        assert_in_range(span.start_ns - read.start_ns, 0, NS_PER_MS - 1);
        assert_in_range(read.end_ns - span.end_ns, 0, NS_PER_MS - 1);
    }
}

TEST(text_that_is_no_time_is_refused) {
    static const char *const texts[] = {"",          "30s", "25:00",   "8:00pm",
                                        "12:00:00.", "-",   "1..2..3", "-1s..-2s"};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct span span;
        assert_int_equal(clock_parse_span(texts[i], ALL_TIME, 100 * SECOND, &span), -EINVAL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reservoir_keeps_each_item_equally_often),
        cmocka_unit_test(a_path_has_each_function_of_its_stack_once_in_any_order_of_rows),
        cmocka_unit_test(a_printed_span_reads_back_as_one_that_holds_it),
        cmocka_unit_test(text_that_is_no_time_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
