// The random choice behind `profview samples`.
#include "tests/unit/test.h"

#include "client/view/query/reservoir.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reservoir_keeps_each_item_equally_often),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
