// Since probe_new fails, nothing else here is called.
#include "daemon/sources/waits/probe.h"

int probe_new(uint64_t threshold_ns UNUSED, int cpu_limit UNUSED, struct probe **probe UNUSED,
              struct error *error) {
    return error_set(error, -ENOSYS,
                     "this profd was built without BPF. Build it with -Dbpf=enabled");
}

void probe_free(struct probe *probe UNUSED) {}

struct probe_state *probe_state(const struct probe *probe UNUSED) {
    return NULL;
}

int probe_connect(struct probe *probe UNUSED, int cpu UNUSED, int ring_fd UNUSED) {
    return -ENOSYS;
}

int probe_ask(const struct probe *probe UNUSED, enum probe_query query UNUSED,
              struct buffer *out UNUSED) {
    return -ENOSYS;
}

int probe_storm_fd(const struct probe *probe UNUSED) {
    return -ENOSYS;
}

bool probe_take_storm(struct probe *probe UNUSED) {
    return false;
}

int probe_name_wakers(const struct probe *probe UNUSED) {
    return -ENOSYS;
}

void probe_adopt_threads(struct probe *probe UNUSED) {}
