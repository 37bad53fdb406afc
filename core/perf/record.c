#include "core/perf/record.h"

#include "core/base/cursor.h"

#include <sys/sysmacros.h>

static const uint64_t *take_words(struct cursor *cursor, uint64_t count) {
    return cursor_take(cursor, MIN(count, UINT32_MAX) * sizeof(uint64_t));
}

// A chain is runs of addresses, each after a marker that says whose they are.
static void split_chain(const uint64_t *chain, size_t count, struct record_sample *sample) {
    for (size_t start = 0, end; start < count; start = end) {
        uint64_t marker = chain[start];
        for (end = start + 1; end < count && chain[end] < (uint64_t)PERF_CONTEXT_MAX;)
            end++;
        if (marker == (uint64_t)PERF_CONTEXT_KERNEL) {
            sample->kernel_chain = chain + start + 1;
            sample->kernel_depth = end - start - 1;
        } else if (marker == (uint64_t)PERF_CONTEXT_USER) {
            sample->user_chain = chain + start + 1;
            sample->user_depth = end - start - 1;
        }
    }
}

static void parse_stack(struct cursor *cursor, struct record_sample *sample) {
    uint64_t reserved = cursor_u64(cursor);
    sample->overran = reserved == 0 && sample->abi != PERF_SAMPLE_REGS_ABI_NONE;
    if (reserved == 0)
        return;
    sample->stack = cursor_take(cursor, reserved);
    uint64_t copied = cursor_u64(cursor);
    if (copied > reserved || reserved % 8 != 0)
        cursor_fail(cursor);
    sample->stack_bytes = (size_t)copied;
}

int record_parse_sample(struct record_layout layout, const void *body, size_t size,
                        struct record_sample *result) {
    struct cursor cursor = cursor_over(body, size);
    struct record_sample sample = {0};
    if (layout.sample_type & PERF_SAMPLE_IP)
        sample.ip = cursor_u64(&cursor);
    sample.pid = cursor_u32(&cursor);
    sample.tid = cursor_u32(&cursor);
    sample.time_ns = cursor_u64(&cursor);
    if (layout.sample_type & PERF_SAMPLE_PERIOD)
        sample.period = cursor_u64(&cursor);
    if (layout.sample_type & PERF_SAMPLE_CALLCHAIN) {
        uint64_t count = cursor_u64(&cursor);
        const uint64_t *chain = take_words(&cursor, count);
        split_chain(chain, chain ? (size_t)count : 0, &sample);
    }
    if (layout.sample_type & PERF_SAMPLE_RAW) {
        sample.raw_bytes = cursor_u32(&cursor);
        sample.raw = cursor_take(&cursor, sample.raw_bytes);
        if (sample.raw_bytes % 8 != 4)
            return -EBADMSG;
    }
    if (layout.sample_type & PERF_SAMPLE_REGS_USER) {
        sample.abi = cursor_u64(&cursor);
        if (sample.abi != PERF_SAMPLE_REGS_ABI_NONE)
            sample.registers = take_words(&cursor, layout.register_count);
    }
    if (layout.sample_type & PERF_SAMPLE_STACK_USER)
        parse_stack(&cursor, &sample);
    if (cursor.failed)
        return -EBADMSG;
    sample.body_bytes = size - cursor_left(&cursor);
    *result = sample;
    return 0;
}

static void parse_mmap(struct cursor *cursor, struct record_other *record) {
    record->pid = cursor_u32(cursor);
    record->tid = cursor_u32(cursor);
    record->address = cursor_u64(cursor);
    record->length = cursor_u64(cursor);
    record->offset = cursor_u64(cursor);
    // We never ask for build ids. The flag that announces one can leak in from another listener.
    uint32_t device_major = cursor_u32(cursor), device_minor = cursor_u32(cursor);
    record->device = makedev(device_major, device_minor);
    record->inode = cursor_u64(cursor);
    record->generation = cursor_u64(cursor);
    cursor_take(cursor, 8); // Protection and flags.
    record->name = cursor_string(cursor);
}

// The kernel adds each listener's trailer to the size that it gives the next. So with several, the
// record is too long, and ends in stale bytes: our trailer follows the name.
static size_t measure_ksymbol(const void *body, size_t size) {
    const size_t name_offset = 16;
    if (size < name_offset)
        return size;
    size_t name_bytes = strnlen((const char *)body + name_offset, size - name_offset) + 1;
    return MIN(size, name_offset + roundup(name_bytes, sizeof(uint64_t)));
}

int record_parse_other(struct perf_event_header header, const void *body,
                       struct record_other *result) {
    const size_t trailer_bytes = 16;
    if (header.size < sizeof header + trailer_bytes)
        return -EBADMSG;
    size_t size = header.size - sizeof header - trailer_bytes;
    if (header.type == PERF_RECORD_KSYMBOL)
        size = measure_ksymbol(body, size);
    struct cursor cursor = cursor_over(body, size);
    struct cursor trailer = cursor_over((const uint8_t *)body + size, trailer_bytes);
    struct record_other record = {.name = ""};
    record.pid = cursor_u32(&trailer);
    record.tid = cursor_u32(&trailer);
    record.time_ns = cursor_u64(&trailer);
    switch (header.type) {
    case PERF_RECORD_MMAP2:
        parse_mmap(&cursor, &record);
        break;
    case PERF_RECORD_COMM:
        record.pid = cursor_u32(&cursor);
        record.tid = cursor_u32(&cursor);
        record.name = cursor_string(&cursor);
        record.is_exec = header.misc & PERF_RECORD_MISC_COMM_EXEC;
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record.pid = cursor_u32(&cursor);
        record.parent_pid = cursor_u32(&cursor);
        record.tid = cursor_u32(&cursor);
        record.parent_tid = cursor_u32(&cursor);
        break;
    case PERF_RECORD_KSYMBOL:
        record.address = cursor_u64(&cursor);
        record.length = cursor_u32(&cursor);
        record.is_removal = cursor_u32(&cursor) >> 16 & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
        record.name = cursor_string(&cursor);
        break;
    case PERF_RECORD_LOST:
        cursor_u64(&cursor);
        record.lost = cursor_u64(&cursor);
        break;
    default:
        break;
    }
    if (cursor.failed)
        return -EBADMSG;
    *result = record;
    return 0;
}
