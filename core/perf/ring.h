// The kernel's perf rings.
//
// A backward ring is overwritten while it is read, so the reader takes what is new, and learns
// afterwards how much of it to trust. A forward ring waits for its reader, and drops when full.
#pragma once

#include "core/base/base.h"

#include <linux/perf_event.h>

#define RING_MAX_RECORD_BYTES (64 * KIB)

enum ring_state {
    RING_NOT_READY,
    RING_RUNNING,
    RING_DATA_PENDING, // Paused, with records still to be read.
    RING_EMPTY,        // Paused and drained.
};

struct ring {
    int fd;
    struct perf_event_mmap_page *page;
    const uint8_t *data;
    size_t size;         // A power of two.
    size_t margin_bytes; // How much a writer may have written without yet moving the head.
    unsigned long head;  // Up to where the next read goes.
    unsigned long tail;  // Up to where the last one went.
    enum ring_state state;
};

#define RING_NONE ((struct ring){.fd = -1})

struct ring_reader {
    // RECORD may be changing under the visitor, and is gone afterwards. DEPTH is how far from the
    // head it ends. Returns false if the record makes no sense, which ends a backward read.
    bool (*visit)(void *context, struct perf_event_header header, const void *body, size_t depth);
    // Optional. Gives the size of the record whose header the kernel has zeroed, or 0.
    size_t (*measure)(void *context, const void *body, size_t available_bytes);
    void *context;
    uint64_t scratch[RING_MAX_RECORD_BYTES / 8]; // For a record that wraps.
};

struct ring_result {
    size_t trusted_depth; // Discard the visited records that lay deeper.
    uint64_t lost_bytes;
};

// Takes ownership of FD, even on failure.
int ring_map(struct ring *ring, int fd, size_t size, bool backward);
void ring_release(struct ring *ring);

// The only way that `state` changes. -EPERM for any but the next state in the cycle.
int ring_enter(struct ring *ring, enum ring_state state);
const char *ring_state_name(enum ring_state state);

int ring_start(struct ring *ring);

// Fixes where the next read ends. Marking all rings first gives them one common moment.
void ring_mark(struct ring *ring);
// Visits the records up to the mark, newest first.
struct ring_result ring_read_backward(struct ring *ring, struct ring_reader *reader);

// Pauses, reads what is left, and resumes whatever happened in between. *RESULT is set in any case.
int ring_drain(struct ring *ring, struct ring_reader *reader, struct ring_result *result,
               uint64_t *pause_ns);

// Visits all records, oldest first, and frees their room. Returns how much room there had been.
size_t ring_read_forward(struct ring *ring, struct ring_reader *reader);
