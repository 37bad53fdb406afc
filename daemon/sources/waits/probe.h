// The BPF programs of bpf/, loaded and attached. probe.c is the only user of libbpf, and
// probe_absent.c takes its place in a build without it.
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "daemon/sources/waits/bpf/shared.h"

struct probe;

enum probe_query {
    PROBE_LIST_BLOCKED,    // Gives a struct probe_blocked for each thread.
    PROBE_DESCRIBE_MARKED, // Gives a struct probe_details for each that is marked.
};

// The error says why there will be no waits.
int probe_new(uint64_t threshold_ns, int cpu_limit, struct probe **probe, struct error *error);
void probe_free(struct probe *probe);

struct probe_state *probe_state(const struct probe *probe);

// Has the CPU's samples written to this perf event.
int probe_connect(struct probe *probe, int cpu, int ring_fd);

// For any thread. It takes no lock that another process could hold. OUT is replaced.
int probe_ask(const struct probe *probe, enum probe_query query, struct buffer *out);

// Readable when there are too many wake-ups for their wakers to be named.
int probe_storm_fd(const struct probe *probe);
// Whether that has happened since the last call.
bool probe_take_storm(struct probe *probe);
// Gives a record to each thread that got none at its birth.
void probe_adopt_threads(struct probe *probe);
// Wakers are named until the descriptor that this returns is closed.
int probe_name_wakers(const struct probe *probe);
