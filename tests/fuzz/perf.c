// Perf records, read out of a ring in either direction from any position.
#include "core/perf/record.h"
#include "core/perf/ring.h"
#include "tests/fuzz/fuzz.h"

#define RING_BYTES 4096

static int parse_sample(const struct record_layout *layout, const void *body, size_t size,
                        struct record_sample *sample) {
    CLEANUP(freep) void *copy = fuzz_copy(body, size);
    int r = record_parse_sample(*layout, copy, size, sample);
    if (r < 0)
        return r;
    REQUIRE(sample->body_bytes <= size);
    fuzz_touch(sample->kernel_chain, sample->kernel_depth * 8);
    fuzz_touch(sample->user_chain, sample->user_depth * 8);
    fuzz_touch(sample->raw, sample->raw_bytes);
    fuzz_touch(sample->stack, sample->stack_bytes);
    fuzz_touch(sample->registers, sample->registers ? (size_t)layout->register_count * 8 : 0);
    return 0;
}

static bool visit(void *layout, struct perf_event_header header, const void *body, size_t depth) {
    size_t size = header.size - sizeof header;
    REQUIRE(depth <= RING_BYTES);
    if (header.type == PERF_RECORD_SAMPLE)
        return parse_sample(layout, body, size, &(struct record_sample){0}) == 0;
    CLEANUP(freep) void *copy = fuzz_copy(body, size);
    struct record_other record;
    if (record_parse_other(header, copy, &record) < 0)
        return false;
    REQUIRE(strlen(record.name) <= size);
    return true;
}

static size_t measure(void *layout, const void *body, size_t available_bytes) {
    struct record_sample sample;
    if (parse_sample(layout, body, available_bytes, &sample) < 0)
        return 0;
    return sizeof(struct perf_event_header) + sample.body_bytes;
}

static struct record_layout choose_layout(struct cursor *input) {
    static const uint64_t options[] = {PERF_SAMPLE_IP, PERF_SAMPLE_PERIOD, PERF_SAMPLE_RAW,
                                       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                                           PERF_SAMPLE_STACK_USER};
    struct record_layout layout = {RECORD_BASIC_FIELDS, fuzz_byte(input) % 40U};
    uint8_t chosen = fuzz_byte(input);
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        layout.sample_type |= chosen & (1U << i) ? options[i] : 0;
    return layout;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct ring_reader reader = {.visit = visit, .measure = measure};
    static struct record_layout layout;
    struct cursor input = cursor_over(data, size);
    layout = choose_layout(&input);
    reader.context = &layout;
    // The head wraps as a long does, so some positions lie on each side of zero.
    unsigned long start = (unsigned long)(int8_t)fuzz_byte(&input) * 8;
    unsigned long written = (unsigned long)fuzz_byte(&input) * 24;
    unsigned long written_meanwhile = (unsigned long)fuzz_byte(&input) * 24;
    CLEANUP(freep) uint8_t *bytes = calloc(1, RING_BYTES);
    REQUIRE(bytes);
    for (size_t i = 0; i < RING_BYTES && cursor_left(&input) > 0; i++)
        bytes[(start + i) % RING_BYTES] = fuzz_byte(&input);

    struct perf_event_mmap_page page = {.data_head = start - written_meanwhile};
    struct ring ring = {-1, &page, bytes, RING_BYTES, 256, start, start + written, RING_RUNNING};
    struct ring_result result = ring_read_backward(&ring, &reader);
    REQUIRE(result.trusted_depth + result.lost_bytes == written);
    REQUIRE(result.trusted_depth == 0 ||
            result.trusted_depth + written_meanwhile + ring.margin_bytes <= RING_BYTES);

    page.data_head = start + written;
    REQUIRE(ring_read_forward(&ring, &reader) <= RING_BYTES && page.data_tail == page.data_head);
    return 0;
}
