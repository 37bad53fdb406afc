#include "core/format/codec.h"
#include "core/format/snapshot.h"
#include "tests/unit/test.h"

#include <inttypes.h>

#define PERIOD_NS 10101010

static uint32_t must(int number) {
    assert_true(number >= 0);
    return (uint32_t)number;
}

static uint32_t random_name(struct chunk *chunk, uint64_t *seed, const char *prefix) {
    char text[32];
    snprintf(text, sizeof text, "%s%u", prefix, test_random(seed, 6));
    return must(chunk_intern_string(chunk, text));
}

static uint32_t random_stack(struct chunk *chunk, uint64_t *seed) {
    uint32_t stack = 0;
    for (uint32_t depth = test_random(seed, 20) ? test_random(seed, 6) : 100; depth > 0; depth--) {
        struct chunk_module module = {1 + test_random(seed, 2), random_name(chunk, seed, "/lib")};
        struct chunk_frame frame = {(uint64_t)test_random(seed, 3) << test_random(seed, 2) * 62,
                                    must(chunk_intern(chunk, CHUNK_MODULES, &module)),
                                    random_name(chunk, seed, "function")};
        struct chunk_stack row = {stack, must(chunk_intern(chunk, CHUNK_FRAMES, &frame))};
        stack = must(chunk_intern(chunk, CHUNK_STACKS, &row));
    }
    return stack;
}

static void add_records(struct chunk *chunk, uint64_t *seed, uint32_t count) {
    chunk->stream = (struct chunk_stream){7, 100, -5, PERIOD_NS, STREAM_CPU, 0, "cpu-clock"};
    while (count-- > 0) {
        uint64_t tick = chunk_count(chunk, CHUNK_SAMPLES) + 1;
        struct chunk_thread thread = {.tid = test_random(seed, 9),
                                      .uid = CHUNK_UNKNOWN_UID,
                                      .comm = random_name(chunk, seed, "comm")};
        struct chunk_sample sample = {.time_ns = tick * PERIOD_NS + test_random(seed, 9000),
                                      .cpu = test_random(seed, 3),
                                      .thread = must(chunk_intern(chunk, CHUNK_THREADS, &thread)),
                                      .stack = random_stack(chunk, seed)};
        struct chunk_note note = {.time_ns = sample.time_ns,
                                  .value = 50 - (int64_t)test_random(seed, 99),
                                  .key = random_name(chunk, seed, "key")};
        must(table_append(&chunk->tables[CHUNK_SAMPLES], &sample));
        must(table_append(&chunk->tables[CHUNK_NOTES], &note));
    }
}

// The records from FIRST on, in a form that does not depend on row numbers.
static char *describe(const struct chunk *chunk, uint32_t first) {
    struct buffer out = {0};
    for (uint32_t i = first; i < chunk_count(chunk, CHUNK_SAMPLES); i++) {
        const struct chunk_sample *sample = &chunk_samples(chunk)[i];
        const struct chunk_thread *thread = &chunk_threads(chunk)[sample->thread];
        const struct chunk_note *note = &chunk_notes(chunk)[i];
        buffer_printf(&out, "\n%" PRIu64 " %" PRIu64 " %u %u %u %s %s=%" PRId64,
                      chunk->stream.first_sample + i, sample->time_ns, sample->cpu, thread->tid,
                      thread->uid, chunk_string(chunk, thread->comm),
                      chunk_string(chunk, note->key), note->value);
        for (uint32_t s = sample->stack; s != 0; s = chunk_stacks(chunk)[s].parent) {
            const struct chunk_frame *frame = &chunk_frames(chunk)[chunk_stacks(chunk)[s].frame];
            buffer_printf(&out, " %s@%s+%" PRIx64, chunk_string(chunk, frame->name),
                          chunk_string(chunk, chunk_modules(chunk)[frame->module].path),
                          frame->offset);
        }
    }
    return (char *)out.data;
}

static void assert_same_records(const struct chunk *from, uint32_t first, const struct chunk *to) {
    CLEANUP(freep) char *expected = describe(from, first), *actual = describe(to, 0);
    assert_string_equal(expected, actual);
}

static struct buffer make_file(uint32_t chunk_count) {
    CLEANUP(buffer_release) struct buffer chunks = {0};
    CLEANUP(json_object_putp) json_object *header = json_object_new_object();
    struct buffer file = {0};
    for (uint64_t seed = 0; chunk_count-- > 0;) {
        CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
        add_records(chunk, &seed, 5);
        must(block_put_chunk(&chunks, chunk));
    }
    must(snapshot_put_header(&file, header, chunks.data, chunks.size));
    buffer_put(&file, chunks.data, chunks.size);
    return file;
}

static bool is_intact(const void *data, size_t size) {
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};
    struct error error;
    return snapshot_open(data, size, &snapshot, &error) == 0 && snapshot.intact;
}

TEST(a_compacted_chunk_reads_back_from_its_cut_on) {
    for (uint64_t round = 0; round < 20; round++) {
        CLEANUP(chunk_freep) struct chunk *in = chunk_new(), *out = chunk_new();
        CLEANUP(chunk_freep) struct chunk *small = chunk_new();
        CLEANUP(buffer_release) struct buffer bytes = {0};
        struct block block;
        uint64_t seed = round;
        add_records(in, &seed, 700);
        must(chunk_compact(in, (round * 30 + 1) * PERIOD_NS, small));
        must(block_put_chunk(&bytes, small));
        must(block_parse(bytes.data, bytes.size, &block));
        must(block_read_chunk(&block, out));
        assert_same_records(in, (uint32_t)round * 30, out);
        assert_string_equal(out->stream.name, "cpu-clock");
        assert_int_equal(out->stream.wall_offset_ns, -5);
    }
}

TEST(pieces_add_up_to_the_chunk) {
    CLEANUP(chunk_freep) struct chunk *in = chunk_new(), *out = chunk_new();
    for (uint64_t seed = 1, round = 0; round < 10; round++) {
        CLEANUP(buffer_release) struct buffer piece = {0};
        struct chunk_position position = chunk_position(in);
        add_records(in, &seed, 40);
        must(codec_encode(in, &position, &piece));
        assert_int_equal(codec_decode(out, piece.data, piece.size - 1), -EBADMSG);
        must(codec_decode(out, piece.data, piece.size));
    }
    assert_same_records(in, 0, out);
}

TEST(sections_of_later_releases_are_skipped) {
    CLEANUP(chunk_freep) struct chunk *in = chunk_new(), *out = chunk_new();
    CLEANUP(buffer_release) struct buffer raw = {0};
    uint64_t seed = 3;
    add_records(in, &seed, 10);
    must(codec_encode(in, NULL, &raw));
    buffer_put(&raw, "\xff\x7f\x02hi", 5);
    must(codec_decode(out, raw.data, raw.size));
    assert_same_records(in, 0, out);
}

TEST(every_cut_and_every_flipped_bit_is_noticed) {
    CLEANUP(buffer_release) struct buffer file = make_file(2);
    assert_true(is_intact(file.data, file.size));
    for (size_t size = 0; size < file.size; size++)
        assert_false(is_intact(file.data, size));
    for (size_t bit = 0; bit < file.size * 8; bit++) {
        file.data[bit / 8] ^= 1U << bit % 8;
        assert_false(is_intact(file.data, file.size));
        file.data[bit / 8] ^= 1U << bit % 8;
    }
}

TEST(damage_costs_one_block) {
    CLEANUP(buffer_release) struct buffer file = make_file(3);
    for (size_t at = 0; at < file.size; at++) {
        CLEANUP(snapshot_release) struct snapshot snapshot = {0};
        struct error error;
        file.data[at] ^= 0x10;
        must(snapshot_open(file.data, file.size, &snapshot, &error));
        assert_int_equal(snapshot.chunk_count, snapshot.header ? 2 : 3);
        assert_int_equal(snapshot.missing_chunks, snapshot.header ? 1 : 0);
        file.data[at] ^= 0x10;
    }
}

TEST(monotonous_samples_stay_within_the_expansion_limit) {
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
    CLEANUP(buffer_release) struct buffer bytes = {0};
    struct block block;
    must(table_extend(&chunk->tables[CHUNK_SAMPLES], 500000));
    must(block_put_chunk(&bytes, chunk));
    must(block_parse(bytes.data, bytes.size, &block));
    must(block_read_chunk(&block, chunk));
    assert_int_equal(chunk_count(chunk, CHUNK_SAMPLES), 500000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compacted_chunk_reads_back_from_its_cut_on),
        cmocka_unit_test(pieces_add_up_to_the_chunk),
        cmocka_unit_test(sections_of_later_releases_are_skipped),
        cmocka_unit_test(every_cut_and_every_flipped_bit_is_noticed),
        cmocka_unit_test(damage_costs_one_block),
        cmocka_unit_test(monotonous_samples_stay_within_the_expansion_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
