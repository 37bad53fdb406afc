// Asks the kernel for events, and says what to do when it refuses.
#pragma once

#include "core/perf/event.h"
#include "core/perf/record.h"

// The attributes for a backward ring of EVENT's samples. Its rate and stack size must be set.
struct perf_event_attr perf_sample_attributes(const struct event *event);
struct record_layout perf_layout(const struct perf_event_attr *attributes);

// The size of a typical record, and how much writers can have reserved and not yet published.
size_t perf_record_bytes(const struct perf_event_attr *attributes);
size_t perf_margin_bytes(const struct perf_event_attr *attributes);

// For a forward ring of mmap, comm, fork, exit and kernel-symbol records, with a wake-up for each.
struct perf_event_attr perf_sideband_attributes(void);

// A disabled event on all of one CPU's tasks: its descriptor, or -errno. -ENODEV if it is offline.
int perf_open(struct perf_event_attr attributes, int cpu);

// For how long an event has been enabled. It stands still once its CPU has been offline.
uint64_t perf_enabled_ns(int fd);

// A number from /proc/sys/kernel, or FALLBACK.
int64_t perf_sysctl(const char *name, int64_t fallback);

// Puts the cause and the remedy of perf_open's or ring_map's CODE in ERROR, and returns CODE.
int perf_explain_open(int code, const char *name, struct error *error);
int perf_explain_map(int code, size_t size, struct error *error);
