// Times as people type them, and as profview prints them.
#include "tests/unit/test.h"

#include "client/view/cli/clock.h"
#include "client/view/cli/time_parse.h"

#define MINUTE_NS (60 * SECOND_NS)
#define HOUR_NS (60 * MINUTE_NS)
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
// In Berlin, 03:00 becomes 02:00 on 2026-10-25, and 02:00 becomes 03:00 on 2026-03-29.
#define SET_BACK_NS (1792890000 * SECOND_NS)
#define SET_FORWARD_NS (1774746000 * SECOND_NS)

static struct time_context recording(const char *zone, int64_t start_ns, int64_t length_ns) {
    setenv("TZ", zone, true);
    tzset();
    struct span recorded = {.start_ns = start_ns, .end_ns = start_ns + length_ns};
    clock_set_recording(recorded);
    return (struct time_context){.recorded = recorded, .trigger_ns = recorded.end_ns};
}

static void assert_means(const char *text, struct time_context context, int64_t start_ns,
                         int64_t length_ns) {
    struct span span;
    assert_int_equal(time_parse_span(text, context, &span), 0);
    assert_int_equal(span.start_ns, start_ns);
    assert_int_equal(span_ns(span), length_ns);
}

TEST(a_printed_span_reads_back_as_one_that_holds_it) {
    static const char *const zones[] = {"ODD-5:45", BERLIN, "WEST3:30SUMMER3,M3.5.0/-3,M10.5.0/-2"};
    static const int64_t lengths_ns[] = {10 * MINUTE_NS, 3 * HOUR_NS, 22 * HOUR_NS, 100 * HOUR_NS};
    uint64_t seed = 2;
    for (int i = 0; i < 6000; i++) {
        int64_t length_ns = lengths_ns[test_random(&seed, ARRAY_SIZE(lengths_ns))];
        int64_t first_ns = i % 2 ? SET_BACK_NS : SET_FORWARD_NS;
        first_ns += HOUR_NS - (length_ns + 2 * HOUR_NS) / 1000 * test_random(&seed, 1000);
        struct time_context context = recording(zones[i % ARRAY_SIZE(zones)], first_ns, length_ns);
        struct span span, read;
        span.start_ns = first_ns + length_ns / 1001 * test_random(&seed, 1000);
        span.end_ns = span.start_ns + 1 +
                      (context.recorded.end_ns - span.start_ns) / 1000 * test_random(&seed, 1000);
        assert_int_equal(time_parse_span(clock_span(span).text, context, &read), 0);
        assert_in_range(span.start_ns - read.start_ns, 0, NS_PER_MS - 1);
        assert_in_range(read.end_ns - span.end_ns, 0, NS_PER_MS - 1);
        assert_int_equal(time_parse(clock_date(span.start_ns).text, context, &read), 0);
        assert_in_range(span.start_ns - read.start_ns, 0, SECOND_NS - 1);
    }
}

TEST(a_time_in_the_repeated_hour_is_the_one_that_was_recorded) {
    for (int64_t pass_ns = SET_BACK_NS - HOUR_NS; pass_ns <= SET_BACK_NS; pass_ns += HOUR_NS) {
        struct time_context context = recording(BERLIN, pass_ns + 25 * MINUTE_NS, 10 * MINUTE_NS);
        assert_means("02:30..02:31", context, pass_ns + 30 * MINUTE_NS, MINUTE_NS);
        assert_means("2026-10-25 02:30", context, pass_ns + 30 * MINUTE_NS, MINUTE_NS);
        assert_means("02:00..02:59", context, pass_ns, 59 * MINUTE_NS);
    }
}

TEST(a_zone_tells_the_two_passes_apart) {
    struct time_context context = recording(BERLIN, SET_BACK_NS - HOUR_NS, 2 * HOUR_NS);
    struct span span;
    assert_int_equal(time_parse_span("02:30..02:31", context, &span), TIME_IS_AMBIGUOUS);
    assert_int_equal(span.start_ns, SET_BACK_NS + 30 * MINUTE_NS);
    assert_means("02:30 CEST", context, SET_BACK_NS - 30 * MINUTE_NS, MINUTE_NS);
    assert_means("02:30+02:00..02:30+0100", context, SET_BACK_NS - 30 * MINUTE_NS, HOUR_NS);
    assert_means("02:50..02:10", context, SET_BACK_NS - 10 * MINUTE_NS, 20 * MINUTE_NS);
    assert_means("2026-10-25", context, SET_BACK_NS - 3 * HOUR_NS, 25 * HOUR_NS);
}

TEST(a_time_in_the_skipped_hour_is_the_moment_of_the_skip) {
    struct time_context context = recording(BERLIN, SET_FORWARD_NS - HOUR_NS, 2 * HOUR_NS);
    assert_means("01:50..02:30", context, SET_FORWARD_NS - 10 * MINUTE_NS, 10 * MINUTE_NS);
    assert_means("02:30..03:10", context, SET_FORWARD_NS, 10 * MINUTE_NS);
    assert_means("01:59..03:01", context, SET_FORWARD_NS - MINUTE_NS, 2 * MINUTE_NS);
}

TEST(a_span_may_cross_midnight_but_not_run_backwards) {
    int64_t midnight_ns = SET_BACK_NS + 22 * HOUR_NS;
    struct time_context context = recording(BERLIN, midnight_ns - 5 * MINUTE_NS, 10 * MINUTE_NS);
    struct span span;
    assert_means("23:59..00:01", context, midnight_ns - MINUTE_NS, 2 * MINUTE_NS);
    assert_means("2026-10-25 23:59..00:01", context, midnight_ns - MINUTE_NS, 2 * MINUTE_NS);
    assert_means("22:59Z..23:01Z", context, midnight_ns - MINUTE_NS, 2 * MINUTE_NS);
    assert_int_equal(time_parse_span("00:03..00:01", context, &span), -EINVAL);
}

TEST(text_that_is_no_time_is_refused) {
    static const char *const texts[] = {
        "",           "30s",     "25:00",           "8:00pm",           "12:00:00.",
        "-",          "1..2..3", "-1s..-2s",        "2026-02-30 12:00", "2026-02-30",
        "12:00 MARS", "12:00+",  "2026-10-25x12:00"};
    struct time_context context = recording(BERLIN, SET_BACK_NS, HOUR_NS);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct span span;
        assert_int_equal(time_parse_span(texts[i], context, &span), -EINVAL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_printed_span_reads_back_as_one_that_holds_it),
        cmocka_unit_test(a_time_in_the_repeated_hour_is_the_one_that_was_recorded),
        cmocka_unit_test(a_zone_tells_the_two_passes_apart),
        cmocka_unit_test(a_time_in_the_skipped_hour_is_the_moment_of_the_skip),
        cmocka_unit_test(a_span_may_cross_midnight_but_not_run_backwards),
        cmocka_unit_test(text_that_is_no_time_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
