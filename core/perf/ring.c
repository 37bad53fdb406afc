#include "core/perf/ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#define HEADER_BYTES sizeof(struct perf_event_header)

int ring_map(struct ring *ring, int fd, size_t size, bool backward) {
    size_t page_bytes = (size_t)getpagesize();
    // A read-only mapping is what tells the kernel to overwrite.
    void *start =
        mmap(NULL, page_bytes + size, PROT_READ | (backward ? 0 : PROT_WRITE), MAP_SHARED, fd, 0);
    if (start == MAP_FAILED) {
        int r = last_error();
        close(fd);
        return r;
    }
    *ring =
        (struct ring){.fd = fd, .page = start, .data = (uint8_t *)start + page_bytes, .size = size};
    return 0;
}

void ring_release(struct ring *ring) {
    if (ring->page)
        munmap(ring->page, (size_t)getpagesize() + ring->size);
    closep(&ring->fd);
    *ring = RING_NONE;
}

int ring_enter(struct ring *ring, enum ring_state state) {
    static const enum ring_state successors[] = {
        [RING_NOT_READY] = RING_RUNNING,
        [RING_RUNNING] = RING_DATA_PENDING,
        [RING_DATA_PENDING] = RING_EMPTY,
        [RING_EMPTY] = RING_RUNNING,
    };
    if (successors[ring->state] != state)
        return -EPERM;
    ring->state = state;
    return 0;
}

const char *ring_state_name(enum ring_state state) {
    static const char *const names[] = {"NOT_READY", "RUNNING", "DATA_PENDING", "EMPTY"};
    return names[state];
}

int ring_start(struct ring *ring) {
    if (ring->state != RING_NOT_READY)
        return -EPERM;
    if (ioctl(ring->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return last_error();
    return ring_enter(ring, RING_RUNNING);
}

// The kernel's head is a long, so it wraps as one.
static unsigned long load_head(const struct ring *ring) {
    return (unsigned long)__atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

void ring_mark(struct ring *ring) {
    ring->head = load_head(ring);
}

// Records are 8-byte aligned, so a header never wraps.
static struct perf_event_header header_at(const struct ring *ring, unsigned long position) {
    union {
        uint64_t word;
        struct perf_event_header header;
    } copy = {__atomic_load_n((const uint64_t *)(ring->data + (position & (ring->size - 1))),
                              __ATOMIC_RELAXED)};
    return copy.header;
}

static const void *body_at(const struct ring *ring, unsigned long position, size_t record_bytes,
                           struct ring_reader *reader) {
    size_t offset = (position + HEADER_BYTES) & (ring->size - 1),
           size = record_bytes - HEADER_BYTES;
    size_t before_wrap = ring->size - offset;
    if (size <= before_wrap)
        return ring->data + offset;
    memcpy(reader->scratch, ring->data + offset, before_wrap);
    memcpy((uint8_t *)reader->scratch + before_wrap, ring->data, size - before_wrap);
    return reader->scratch;
}

static bool is_plausible(struct perf_event_header header, size_t available_bytes) {
    return header.size >= HEADER_BYTES && header.size % 8 == 0 && header.size <= available_bytes;
}

struct ring_result ring_read_backward(struct ring *ring, struct ring_reader *reader) {
    const unsigned long written = ring->tail - ring->head;
    const size_t safe_bytes = ring->size - ring->margin_bytes, limit = MIN(written, safe_bytes);
    size_t depth = 0;
    while (depth < limit) {
        unsigned long position = ring->head + depth;
        size_t available = MIN(limit - depth, RING_MAX_RECORD_BYTES - 8);
        struct perf_event_header header = header_at(ring, position);
        if (header.size == 0 && reader->measure && available > HEADER_BYTES) {
            const void *body = body_at(ring, position, available, reader);
            header.type = PERF_RECORD_SAMPLE;
            header.size =
                (uint16_t)reader->measure(reader->context, body, available - HEADER_BYTES);
        }
        if (!is_plausible(header, available) ||
            !reader->visit(reader->context, header, body_at(ring, position, header.size, reader),
                           depth + header.size))
            break;
        depth += header.size;
    }
    // Whatever was written meanwhile has eaten the oldest bytes.
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    unsigned long moved = ring->head - load_head(ring);
    depth = moved < safe_bytes ? MIN(depth, safe_bytes - moved) : 0;
    ring->tail = ring->head;
    return (struct ring_result){depth, written - depth};
}

int ring_drain(struct ring *ring, struct ring_reader *reader, struct ring_result *result,
               uint64_t *pause_ns) {
    *result = (struct ring_result){0};
    int r = ring_enter(ring, RING_DATA_PENDING);
    if (r < 0)
        return r;
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    // Reading is safe without the pause too, so a failure here is only reported.
    r = ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1) < 0 ? last_error() : 0;
    ring_mark(ring);
    *result = ring_read_backward(ring, reader);
    (void)ring_enter(ring, RING_EMPTY);
    if (ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0) < 0 && r == 0)
        return last_error();
    *pause_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
    return ring_enter(ring, RING_RUNNING) ?: r;
}

size_t ring_read_forward(struct ring *ring, struct ring_reader *reader) {
    const unsigned long first = ring->tail;
    ring_mark(ring);
    while (ring->tail != ring->head) {
        struct perf_event_header header = header_at(ring, ring->tail);
        if (!is_plausible(header, MIN(ring->head - ring->tail, ring->size)))
            break;
        reader->visit(reader->context, header, body_at(ring, ring->tail, header.size, reader), 0);
        ring->tail += header.size;
    }
    bool was_whole = ring->tail == ring->head;
    ring->tail = ring->head;
    __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
    // The ring may have filled up while it was being read.
    unsigned long used = load_head(ring) - first;
    return was_whole && used < ring->size ? ring->size - used : 0;
}
