// A model of the kernel's backward writer, against the real reader.
#include "core/perf/record.h"
#include "core/perf/ring.h"
#include "tests/unit/test.h"

#include <pthread.h>
#include <stdatomic.h>

#define RING_WORDS 512
#define MAX_WORDS 40

struct model {
    struct perf_event_mmap_page page;
    uint64_t words[RING_WORDS];
    uint64_t head;
    uint64_t seed;
    uint64_t written; // Records, which are numbered from 1.
    atomic_bool done;

    struct ring ring;
    struct ring_reader reader;
    bool writes_during_reads;
    size_t seen_count;
    struct {
        uint64_t number;
        size_t depth;
        bool intact;
    } seen[RING_WORDS];
    uint64_t newest;
    uint64_t read_bytes;
    uint64_t lost_bytes;
};

static uint64_t word_of(uint64_t number, size_t index) {
    return index == 1 ? number : number * 0x9e3779b97f4a7c15U + index;
}

// With PUBLISH false, it is a writer that is still at work: its bytes are there, and the head is
// not.
static void write_record(struct model *model, bool publish) {
    size_t count = 3 + test_random(&model->seed, MAX_WORDS - 2);
    uint64_t head = model->head - count * 8;
    for (size_t i = 0; i < count; i++)
        __atomic_store_n(&model->words[(head / 8 + i) % RING_WORDS],
                         i == 0 ? PERF_RECORD_SAMPLE | (uint64_t)count * 8 << 48
                                : word_of(model->written + 1, i),
                         __ATOMIC_RELEASE);
    if (!publish)
        return;
    model->written++;
    model->head = head;
    __atomic_store_n(&model->page.data_head, head, __ATOMIC_RELEASE);
}

static void write_some(struct model *model, uint32_t most) {
    for (uint32_t count = test_random(&model->seed, most); count > 0; count--)
        write_record(model, true);
    write_record(model, false);
}

static bool visit(void *context, struct perf_event_header header, const void *body, size_t depth) {
    struct model *model = context;
    const uint64_t *words = body;
    uint64_t number = header.size > 8 ? words[0] : 0;
    if (model->writes_during_reads)
        write_some(model, 3);
    bool intact = header.type == PERF_RECORD_SAMPLE && header.size >= 24;
    for (size_t i = 1; i < header.size / 8U; i++)
        intact &= words[i - 1] == word_of(number, i);
    model->seen[model->seen_count].number = number;
    model->seen[model->seen_count].depth = depth;
    model->seen[model->seen_count++].intact = intact;
    return true;
}

static struct model *model_new(uint64_t seed) {
    struct model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    model->seed = seed;
    model->ring = (struct ring){-1, &model->page, (uint8_t *)model->words, sizeof model->words,
                                MAX_WORDS * 8};
    model->reader.visit = visit;
    model->reader.context = model;
    return model;
}

static void read_and_check(struct model *model) {
    model->seen_count = 0;
    ring_mark(&model->ring);
    struct ring_result result = ring_read_backward(&model->ring, &model->reader);
    uint64_t newest = model->newest;
    for (size_t i = 0; i < model->seen_count && model->seen[i].depth <= result.trusted_depth; i++) {
        assert_true(model->seen[i].intact);
        assert_int_equal(model->seen[i].number, model->seen[0].number - i);
        assert_true(model->seen[i].number > model->newest);
        newest = model->seen[0].number;
        if (result.lost_bytes == 0 && model->seen[i].depth == result.trusted_depth &&
            model->lost_bytes == 0)
            assert_int_equal(model->seen[i].number, model->newest + 1);
    }
    model->newest = newest;
    model->read_bytes += result.trusted_depth;
    model->lost_bytes += result.lost_bytes;
    assert_int_equal(model->read_bytes + model->lost_bytes, -model->ring.tail);
}

TEST(a_reader_that_keeps_up_gets_every_record_across_wraps) {
    CLEANUP(freep) struct model *model = model_new(1);
    for (int round = 0; round < 10000; round++) {
        write_some(model, 10);
        read_and_check(model);
        assert_int_equal(model->newest, model->written);
    }
    assert_int_equal(model->lost_bytes, 0);
}

TEST(no_record_is_damaged_or_repeated_whatever_the_writer_does) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        CLEANUP(freep) struct model *model = model_new(seed);
        model->writes_during_reads = seed % 2;
        for (int round = 0; round < 300; round++) {
            write_some(model, 60);
            uint64_t written = model->written;
            read_and_check(model);
            assert_true(model->writes_during_reads || model->newest == written);
        }
        assert_true(model->read_bytes > 0 && model->lost_bytes > 0);
    }
}

static void *keep_writing(void *argument) {
    struct model *model = argument;
    while (!model->done)
        write_record(model, true);
    return NULL;
}

TEST(nor_with_a_writer_on_another_thread) {
    CLEANUP(freep) struct model *model = model_new(7);
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, keep_writing, model), 0);
    for (int round = 0; round < 200000 || model->read_bytes == 0; round++)
        read_and_check(model);
    model->done = true;
    pthread_join(writer, NULL);
}

static size_t measure(void *context, const void *body UNUSED, size_t available_bytes UNUSED) {
    return ((struct model *)context)->lost_bytes;
}

TEST(a_zeroed_header_is_a_loss_unless_the_record_can_be_measured) {
    for (int can_measure = 0; can_measure < 2; can_measure++) {
        CLEANUP(freep) struct model *model = model_new(5);
        write_record(model, true);
        uint64_t first_bytes = model->lost_bytes = -model->head;
        model->words[model->head / 8 % RING_WORDS] = 0;
        write_record(model, true);
        model->reader.measure = can_measure ? measure : NULL;
        ring_mark(&model->ring);
        assert_int_equal(ring_read_backward(&model->ring, &model->reader).lost_bytes,
                         can_measure ? 0 : first_bytes);
        assert_int_equal(model->seen_count, 1 + can_measure);
        assert_true(model->seen[can_measure].intact);
    }
}

TEST(only_the_next_state_can_be_entered) {
    for (enum ring_state from = RING_NOT_READY; from <= RING_EMPTY; from++) {
        for (enum ring_state to = RING_NOT_READY; to <= RING_EMPTY; to++) {
            struct ring ring = {.state = from};
            bool allowed = to == (from == RING_EMPTY ? RING_RUNNING : from + 1);
            assert_int_equal(ring_enter(&ring, to), allowed ? 0 : -EPERM);
            assert_int_equal(ring.state, allowed ? to : from);
        }
    }
}

TEST(a_drain_needs_a_running_ring_and_leaves_one_even_after_an_error) {
    CLEANUP(freep) struct model *model = model_new(3);
    struct ring_result result;
    uint64_t pause_ns;
    write_record(model, true);
    assert_int_equal(ring_drain(&model->ring, &model->reader, &result, &pause_ns), -EPERM);
    assert_int_equal(model->seen_count, 0);
    model->ring.state = RING_RUNNING;
    assert_int_equal(ring_drain(&model->ring, &model->reader, &result, &pause_ns), -EBADF);
    assert_int_equal(model->seen_count, 1);
    assert_int_equal(model->ring.state, RING_RUNNING);
}

TEST(a_kernel_symbol_keeps_its_time_when_other_listeners_lengthen_its_record) {
    const struct {
        uint64_t address, length_and_flags;
        char name[16];
        uint64_t ids, time_ns, stale[4];
    } body = {0x1000, 64, "bpf_prog_name", 7, 1234, {1, 2, 3, 4}};
    for (size_t stale_bytes = 0; stale_bytes <= sizeof body.stale; stale_bytes += 16) {
        struct perf_event_header header = {PERF_RECORD_KSYMBOL};
        struct record_other record;
        header.size = (uint16_t)(sizeof header + sizeof body - sizeof body.stale + stale_bytes);
        assert_int_equal(record_parse_other(header, &body, &record), 0);
        assert_string_equal(record.name, "bpf_prog_name");
        assert_int_equal(record.time_ns, 1234);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_that_keeps_up_gets_every_record_across_wraps),
        cmocka_unit_test(no_record_is_damaged_or_repeated_whatever_the_writer_does),
        cmocka_unit_test(nor_with_a_writer_on_another_thread),
        cmocka_unit_test(a_zeroed_header_is_a_loss_unless_the_record_can_be_measured),
        cmocka_unit_test(a_kernel_symbol_keeps_its_time_when_other_listeners_lengthen_its_record),
        cmocka_unit_test(only_the_next_state_can_be_entered),
        cmocka_unit_test(a_drain_needs_a_running_ring_and_leaves_one_even_after_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
