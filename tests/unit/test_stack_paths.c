// The distinct functions of a stack, from which profview sums totals.
#include "tests/unit/test.h"

#include "client/view/query/paths.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_has_each_function_of_its_stack_once_in_any_order_of_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
