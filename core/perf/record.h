// Parses the bodies of perf records. Results point into the body, which must be 8-byte aligned.
#pragma once

#include "core/base/base.h"

#include <linux/perf_event.h>

// What every event of ours asks for, and so what ends each record that is not a sample.
#define RECORD_BASIC_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

struct record_layout {
    uint64_t sample_type;
    uint32_t register_count;
};

struct record_sample {
    uint64_t ip;
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    uint64_t period;
    const uint64_t *kernel_chain; // Both innermost first.
    size_t kernel_depth;
    const uint64_t *user_chain;
    size_t user_depth;
    const uint8_t *raw;
    size_t raw_bytes;
    uint64_t abi; // PERF_SAMPLE_REGS_ABI_*. NONE in a kernel thread.
    const uint64_t *registers;
    const uint8_t *stack;
    size_t stack_bytes; // Only what was really copied. The rest of the slot is stale.
    // The kernel wrote one word too many, over the header of the record before this one.
    bool overran;
    size_t body_bytes;
};

// SIZE may be more than the record's. -EBADMSG if it is less.
int record_parse_sample(struct record_layout layout, const void *body, size_t size,
                        struct record_sample *sample);

// Any other record. Members that its type lacks are zero.
struct record_other {
    uint64_t time_ns;
    uint32_t pid;
    uint32_t tid;
    uint32_t parent_pid; // FORK
    uint32_t parent_tid;
    uint64_t address; // MMAP2, KSYMBOL
    uint64_t length;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    uint64_t generation;
    uint64_t lost;    // LOST
    bool is_exec;     // COMM
    bool is_removal;  // KSYMBOL
    const char *name; // MMAP2, COMM, KSYMBOL. Never NULL.
};

int record_parse_other(struct perf_event_header header, const void *body,
                       struct record_other *record);
