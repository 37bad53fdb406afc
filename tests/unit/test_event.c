#include "core/perf/event.h"
#include "tests/unit/fake_root.h"

#include <linux/perf_event.h>

static int parse(const char **text, struct event *event, struct error *error) {
    CLEANUP(fake_root_release) struct fake_root root = fake_root_new();
    fake_root_write(&root, "cpu/type", "4\n");
    fake_root_write(&root, "cpu/format/event", "config:0-7,32-35\n");
    fake_root_write(&root, "cpu/format/umask", "config:8-15\n");
    fake_root_write(&root, "cpu/format/edge", "config:18\n");
    fake_root_write(&root, "cpu/format/ldlat", "config1:0-15\n");
    fake_root_write(&root, "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
    fake_root_write(&root, "events/sched/sched_switch/id", "316\n");
    return event_parse(&(struct event_catalog){root.fd, root.fd}, text, event, error);
}

static struct event accepted(const char *text) {
    struct event event = {.type = 0};
    struct error error;
    if (parse(&text, &event, &error) < 0)
        fail_msg("%s", error.text);
    assert_string_equal(text, "");
    return event;
}

TEST(generic_events_take_terms_and_modifiers) {
    struct event event = accepted(" Page-Faults / period=1000, TIME=0 ,call-graph=FP /u");
    assert_string_equal(event.name, "page-faults:u");
    assert_int_equal(event.config[0], PERF_COUNT_SW_PAGE_FAULTS);
    assert_int_equal(event.period, 1000);
    assert_int_equal(event.call_graph, CALL_GRAPH_FP);
    assert_true(event.untimed && event.exclude_kernel && !event.exclude_user);
    assert_int_equal(accepted("cycles:ppk").precise, 2);
    assert_int_equal(accepted("instructions/freq=49/").type, PERF_TYPE_HARDWARE);
    assert_int_equal(accepted("LLC-store-misses").config[0], 0x10102);
    assert_int_equal(accepted("r01a8").config[0], 0x1a8);
    assert_int_equal(accepted("task-clock").kind, STREAM_CPU);
}

TEST(a_pmus_terms_go_into_the_bits_that_it_lists) {
    struct event event = accepted("cpu/event=0x1c2,period=7,umask=3,edge/k");
    assert_string_equal(event.name, "cpu/event=0x1c2,umask=3,edge/k");
    assert_int_equal(event.type, 4);
    assert_int_equal(event.config[0], 0x1000403c2);
    event = accepted("cpu/mem-loads,ldlat=30/");
    assert_int_equal(event.config[0], 0x1cd);
    assert_int_equal(event.config[1], 30);
}

TEST(tracepoints_take_a_filter_and_lists_split_at_commas) {
    const char *text =
        "cs/period=2,time=0/,sched:sched_switch/period=5/ --filter 'prev_comm ~ \"a,/*\"'";
    struct event event;
    struct error error;
    assert_int_equal(parse(&text, &event, &error), 0);
    assert_string_equal(event.name, "cs");
    event = accepted(text);
    assert_string_equal(event.name, "sched:sched_switch");
    assert_int_equal(event.config[0], 316);
    assert_string_equal(event.filter, "prev_comm ~ \"a,/*\"");
}

TEST(mistakes_are_named) {
    static const char *const cases[][2] = {
        {"cycls", "'cycls'"},
        {"cycles/period=1", "closing"},
        {"cycles/period=0/", "above 0"},
        {"cycles/period=1,freq=1/", "not both"},
        {"cycles/call-graph=lbr/", "'lbr'"},
        {"cycles/bogus=1/", "'bogus'"},
        {"cycles:z", "modifier"},
        {"cycles --filter x", "tracepoint"},
        {"cpu/umask=256/", "fit"},
        {"cpu/nothing/", "'nothing'"},
        {"sched:sched_swotch", "sched:sched_swotch"},
        {"..:cpu", "no tracepoint"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct event event;
        struct error error;
        assert_true(parse(&(const char *){cases[i][0]}, &event, &error) < 0);
        if (!strstr(error.text, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error.text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generic_events_take_terms_and_modifiers),
        cmocka_unit_test(a_pmus_terms_go_into_the_bits_that_it_lists),
        cmocka_unit_test(tracepoints_take_a_filter_and_lists_split_at_commas),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
