// The BPF programs that find waits, loaded once for the daemon's life. The main thread makes the
// probe and switches it on and off. The other functions say which thread they are for.
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "daemon/sources/waits/bpf/shared.h"

struct probe;

// The error says why there will be no waits.
int probe_new(int proc_fd, int cpu_limit, struct probe **probe, struct error *error);
void probe_free(struct probe *probe);

// Attaches the hooks, if they are not. No wait is kept until a threshold is set.
int probe_start(struct probe *probe, struct error *error);
void probe_set_threshold(struct probe *probe, uint64_t threshold_ns);
void probe_stop(struct probe *probe);

// For any thread.
struct probe_state *probe_state(const struct probe *probe);
// These two take no lock that another process could hold. OUT is replaced with a struct
// probe_blocked for each thread, or a struct probe_details for each that is marked.
int probe_list_blocked(const struct probe *probe, struct buffer *out);
int probe_describe_marked(const struct probe *probe, struct buffer *out);
// Readable when there are too many wake-ups for their wakers to be named.
int probe_storm_fd(const struct probe *probe);

// For harvest.
// Has the CPU's samples written to this perf event.
int probe_connect(struct probe *probe, int cpu, int ring_fd);
// Whether there has been a storm since the last call.
bool probe_take_storm(struct probe *probe);
// Wakers are named until the descriptor that this returns is closed.
int probe_name_wakers(const struct probe *probe);

// For the pipeline. Gives a record to each thread that got none at its birth.
void probe_adopt_threads(struct probe *probe);
