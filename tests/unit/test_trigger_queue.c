// Which triggers share a snapshot, and that its header can always be read.
#include "daemon/snapshots/queue.h"
#include "tests/unit/test.h"

static void fill(struct trigger_queue *queue, enum trigger_source source, char byte) {
    struct trigger trigger = {.source = source, .wall_ns = INT64_MAX};
    memset(trigger.reason, byte, TRIGGER_MAX_REASON_BYTES);
    for (int i = 0; i < QUEUE_MAX_TRIGGERS; i++) {
        trigger.reason[0] = (char)('a' + i % 2);
        assert_int_equal(queue_add(queue, &trigger), 0);
    }
    assert_int_equal(queue_add(queue, &trigger), -EBUSY);
}

// Writes and reads the next snapshot's header. Returns how many reasons it has.
static size_t round_trip(struct trigger_queue *queue) {
    CLEANUP(json_object_putp) json_object *header = json_object_new_object();
    CLEANUP(buffer_release) struct buffer file = {0};
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};
    struct error error;
    struct trigger *triggers = queue_take_due(queue, 0, false);
    trigger_describe_all(triggers, &header);
    trigger_fail_all(&triggers, "unused");
    assert_int_equal(snapshot_put_header(&file, header, NULL, 0), 0);
    assert_int_equal(snapshot_open(file.data, file.size, &snapshot, &error), 0);
    assert_true(snapshot.intact);
    // The rest is left for the events and their CPUs.
    assert_true(strlen(json_serialize(snapshot.header)) < SNAPSHOT_MAX_HEADER_BYTES * 2 / 3);
    assert_true(ends_with(json_get_text(snapshot.header, "reason"), " more"));
    return json_length(json_get(snapshot.header, "reasons", json_type_array));
}

TEST(the_longest_reasons_all_reach_a_header_that_the_reader_takes) {
    for (const char *byte = "x\"\x01\xff"; *byte; byte++) {
        struct trigger_queue queue = {0};
        size_t reasons = 0;
        fill(&queue, TRIGGER_REQUEST, *byte);
        while (queue.waiting)
            reasons += round_trip(&queue);
        assert_int_equal(reasons, QUEUE_MAX_TRIGGERS);
    }
}

TEST(rules_neither_crowd_out_a_request_nor_share_its_file) {
    struct trigger_queue queue = {0};
    struct trigger request = {.source = TRIGGER_REQUEST, .after_ns = 5};
    fill(&queue, TRIGGER_RULE, 'x');
    assert_int_equal(queue_add(&queue, &request), 0);
    assert_int_equal(queue_next_due_ns(&queue, 0), 5);
    assert_null(queue_take_due(&queue, 5, true));
    while (queue.automatic_count > 0) {
        struct trigger *taken = queue_take_due(&queue, 5, false);
        trigger_fail_all(&taken, "unused");
    }
    assert_int_equal(queue.requested_count, 1);
    trigger_fail_all(&queue.waiting, "unused");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_longest_reasons_all_reach_a_header_that_the_reader_takes),
        cmocka_unit_test(rules_neither_crowd_out_a_request_nor_share_its_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
