#include "core/format/block.h"
#include "core/history/history.h"
#include "tests/unit/test.h"

#define TICK_NS (10 * NS_PER_MS)

static struct history *open_history(int fd, uint64_t seconds, uint64_t size_bytes) {
    struct history *history = NULL;
    assert_int_equal(
        history_new(fd, (struct history_limits){seconds * NS_PER_SEC, size_bytes}, 0, &history), 0);
    history->journal = true;
    return history;
}

static void add_samples(struct history *history, const char *name, uint64_t tick, uint32_t count) {
    struct chunk_stream description = {.kind = STREAM_EVENT};
    snprintf(description.name, sizeof description.name, "%s", name);
    struct history_stream *stream = history_open_stream(history, &description);
    for (uint64_t seed = tick; count > 0; count--) {
        struct chunk_sample sample = {tick * TICK_NS, test_random(&seed, 1U << 30)};
        assert_true(table_append(&stream->open->tables[CHUNK_SAMPLES], &sample) >= 0);
    }
    history_commit(history, tick * TICK_NS);
}

struct contents {
    uint64_t samples;
    uint64_t first_tick;
    size_t total_bytes;
};

static struct contents export(struct history *history, const char *name, uint64_t since_tick) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
    struct block block;
    assert_int_equal(history_export(history, NULL, since_tick * TICK_NS, &bytes), 0);
    struct contents contents = {.total_bytes = bytes.size};
    for (size_t at = 0; at < bytes.size; at += block.size) {
        assert_int_equal(block_parse(bytes.data + at, bytes.size - at, &block), 0);
        assert_int_equal(block_read_chunk(&block, chunk), 0);
        if (!streq(chunk->stream.name, name))
            continue;
        contents.first_tick = contents.first_tick ?: (uint64_t)block.start_ns / TICK_NS;
        contents.samples += block.samples;
    }
    return contents;
}

TEST(old_chunks_go_and_an_export_cuts_exactly) {
    CLEANUP(history_freep) struct history *history = open_history(-1, 10, MIB);
    for (uint64_t tick = 1; tick <= 5000; tick++)
        add_samples(history, "event", tick, 1);
    assert_in_range(export(history, "event", 0).samples, 1000, 1260);
    assert_int_equal(export(history, "event", 4321).first_tick, 4321);
    assert_int_equal(export(history, "event", 4321).samples, 680);
}

TEST(the_largest_stream_gives_way) {
    CLEANUP(history_freep) struct history *history = open_history(-1, 1000, 64 * KIB);
    for (uint64_t tick = 1; tick <= 2000; tick++) {
        add_samples(history, "quiet", tick, 1);
        add_samples(history, "busy", tick, 100);
    }
    assert_int_equal(export(history, "quiet", 0).samples, 2000);
    struct contents busy = export(history, "busy", 0);
    assert_in_range(busy.first_tick, 1800, 1950);
    assert_in_range(busy.total_bytes, 48 * KIB, 68 * KIB);
    assert_int_equal(history_start_ns(history, history->streams->next->next, 2000 * TICK_NS) /
                         TICK_NS,
                     busy.first_tick - 1);
}

TEST(a_kept_store_has_sealed_and_open_chunks_through_restarts) {
    CLEANUP(closep) int kept = -1;
    for (uint64_t run = 0; run < 3; run++) {
        CLEANUP(history_freep) struct history *history = open_history(take_fd(&kept), 40, MIB);
        assert_int_equal(export(history, "event", 0).samples, run * 1234);
        assert_int_equal(history->store.times.recorded_ns, run * 1234 * TICK_NS);
        for (uint64_t tick = 1; tick <= 1234; tick++)
            add_samples(history, "event", run * 1234 + tick, 1);
        kept = dup(history->store.fd);
    }
}

TEST(after_a_clock_step_each_sample_keeps_the_time_that_the_clock_showed) {
    CLEANUP(history_freep) struct history *history = open_history(-1, 100, MIB);
    add_samples(history, "before", 1, 1);
    history_set_wall_offset(history, 500 * TICK_NS, 2 * TICK_NS);
    add_samples(history, "after", 3, 1);
    assert_int_equal(export(history, "before", 0).first_tick, 1);
    assert_int_equal(export(history, "after", 0).first_tick, 503);
    assert_int_equal(history_wall_offset_at(history, 0), 0);
}

static int count_streams(const struct history *history) {
    int count = 0;
    for (const struct history_stream *stream = history->streams; stream; stream = stream->next)
        count++;
    return count;
}

TEST(a_closed_stream_goes_with_its_last_chunk) {
    CLEANUP(history_freep) struct history *history = open_history(-1, 10, MIB);
    add_samples(history, "old rate", 1, 1);
    history_close_stream(history, history->streams->next);
    history_commit(history, 2 * TICK_NS);
    assert_int_equal(export(history, "old rate", 0).samples, 1);
    history_commit(history, 2000 * TICK_NS);
    assert_int_equal(count_streams(history), 1);
}

static int64_t noted_losses(const struct history *history) {
    const struct chunk *notes = history->streams->open;
    int64_t count = 0;
    for (uint32_t i = 0; i < chunk_count(notes, CHUNK_NOTES); i++)
        count += chunk_notes(notes)[i].kind == NOTE_LOSS ? chunk_notes(notes)[i].value : 0;
    return count;
}

TEST(a_damaged_chunk_becomes_a_loss_and_fails_no_export) {
    CLEANUP(history_freep) struct history *history = open_history(-1, 10, MIB);
    for (uint64_t tick = 1; tick <= 600; tick++)
        add_samples(history, "event", tick, 1);
    struct history_block first = history->streams->next->blocks[0];
    off_t offset = (off_t)history->store.slots[first.slot].offset + BLOCK_ENVELOPE_BYTES;
    assert_int_equal(pwrite(history->store.fd, "junk", 4, offset), 4);
    assert_int_equal(export(history, "event", 5).samples, 600 - first.samples);
    assert_int_equal(noted_losses(history), first.samples);
}

TEST(a_chunk_that_no_reader_would_take_is_never_written) {
    CLEANUP(history_freep) struct history *history = open_history(-1, 10, 64 * MIB);
    add_samples(history, "good", 1, 5);
    add_samples(history, "oversize", 1, CHUNK_MAX_ROWS + 1);
    assert_int_equal(export(history, "good", 0).samples, 5);
    assert_int_equal(export(history, "oversize", 0).samples, 0);
    assert_int_equal(noted_losses(history), CHUNK_MAX_ROWS + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_chunks_go_and_an_export_cuts_exactly),
        cmocka_unit_test(the_largest_stream_gives_way),
        cmocka_unit_test(a_kept_store_has_sealed_and_open_chunks_through_restarts),
        cmocka_unit_test(after_a_clock_step_each_sample_keeps_the_time_that_the_clock_showed),
        cmocka_unit_test(a_closed_stream_goes_with_its_last_chunk),
        cmocka_unit_test(a_damaged_chunk_becomes_a_loss_and_fails_no_export),
        cmocka_unit_test(a_chunk_that_no_reader_would_take_is_never_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
