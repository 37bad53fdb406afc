// Asks the kernel for events, and says what to do when it refuses.
#pragma once

#include "core/perf/event.h"
#include "core/perf/record.h"
#include "core/perf/ring.h"

// The attributes for a backward ring of EVENT's samples. Its rate and stack size must be set.
struct perf_event_attr perf_sample_attributes(const struct event *event);
struct record_layout perf_layout(const struct perf_event_attr *attributes);

// The size of a typical record, and how much writers can have reserved and not yet published.
size_t perf_record_bytes(const struct perf_event_attr *attributes);
size_t perf_margin_bytes(const struct perf_event_attr *attributes);

// For a forward ring of mmap, comm, fork, exit and kernel-symbol records, with a wake-up for each.
struct perf_event_attr perf_sideband_attributes(void);

// For a forward ring of all mmap records, of data too.
struct perf_event_attr perf_mapping_attributes(void);

// A disabled event on all of one CPU's tasks: its descriptor, or -errno. -ENODEV if it is offline.
int perf_open(struct perf_event_attr attributes, int cpu);

struct perf_ring_request {
    struct perf_event_attr attributes;
    const struct event *event; // For its name and filter.
    size_t size_bytes;
};

// Opens the event and maps its ring, which is left NOT_READY. -ENODEV if the CPU is offline.
int perf_open_ring(const struct perf_ring_request *request, int cpu, struct ring *ring,
                   struct error *error);

// For an enabled event: false once its CPU has been offline.
bool perf_is_alive(int fd);

// A number from /proc/sys/kernel, or FALLBACK.
int64_t perf_sysctl(const char *name, int64_t fallback);

// Puts the cause and the remedy of perf_open's CODE in ERROR, and returns CODE.
int perf_explain_open(int code, const char *name, struct error *error);
