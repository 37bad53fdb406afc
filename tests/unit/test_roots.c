#include "core/unwind/roots.h"
#include "tests/unit/test.h"

#define SLOT(pc) (1000 + (pc))

// A letter for each frame from the root on: Program, Glibc or Signal. A frame's pc is its position,
// counted from 1.
static struct roots learn(const char *frames) {
    struct roots roots = {0};
    struct roots_trail trail = {0};
    for (uint64_t pc = strlen(frames); pc > 0; pc--)
        roots_trail_add(&trail, (struct roots_frame){pc, SLOT(pc), frames[pc - 1] != 'P',
                                                     frames[pc - 1] == 'S'});
    roots_learn(&roots, &trail);
    return roots;
}

static void assert_path(const uint64_t *pcs, uint64_t first) {
    assert_non_null(pcs);
    for (uint64_t i = 0; i <= first; i++)
        assert_int_equal(pcs[i], first - i);
}

TEST(the_frames_before_main_are_found_by_address_or_by_slot) {
    struct roots roots = learn("PGGPPGP");
    assert_path(roots_find(&roots, 3, 0), 2);
    assert_path(roots_find(&roots, 2, 0), 1);
    assert_path(roots_find(&roots, 77, SLOT(3)), 3);
    assert_null(roots_find(&roots, 4, 0));
    assert_null(roots_find(&roots, 77, SLOT(4)));
    assert_null(roots_find(&roots, 0, 0));
}

TEST(a_threads_stack_may_be_reused_so_its_slot_proves_nothing) {
    struct roots roots = learn("GGPP");
    assert_path(roots_find(&roots, 2, 0), 1);
    assert_null(roots_find(&roots, 77, SLOT(2)));
}

TEST(nothing_is_learnt_of_functions_that_can_have_other_callers) {
    // Exit handlers, a thread's destructors, static programs, the loader, coroutines and signals.
    static const char *const stacks[] = {"PGGGGP", "GGGP", "GGGGG", "PPP",  "GP", "PGG",
                                         "P",      "GSP",  "PGSP",  "PGGS", "PSP"};
    for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
        struct roots roots = learn(stacks[i]);
        assert_memory_equal(&roots, &(struct roots){0}, sizeof roots);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_frames_before_main_are_found_by_address_or_by_slot),
        cmocka_unit_test(a_threads_stack_may_be_reused_so_its_slot_proves_nothing),
        cmocka_unit_test(nothing_is_learnt_of_functions_that_can_have_other_callers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
