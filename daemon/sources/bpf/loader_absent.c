// For a build without BPF. Since the first two functions fail, nothing else here is called.
#include "daemon/sources/bpf/loader.h"

int loader_study_kernel(struct kernel_facts *facts UNUSED, struct error *error) {
    return error_set(error, -ENOSYS,
                     "this profd was built without BPF. Build it with -Dbpf=enabled");
}

int loader_open(const void *object UNUSED, size_t size UNUSED, struct loader **loader UNUSED) {
    return -ENOSYS;
}

void loader_free(struct loader *loader UNUSED) {}

void loader_leave_out(struct loader *loader UNUSED, const char *program UNUSED) {}

void loader_let_sleep(struct loader *loader UNUSED, const char *program UNUSED) {}

void loader_size_map(struct loader *loader UNUSED, const char *map UNUSED,
                     uint32_t entries UNUSED) {}

int loader_load(struct loader *loader UNUSED, const void *settings UNUSED,
                size_t settings_bytes UNUSED, void **state UNUSED) {
    return -ENOSYS;
}

int loader_attach(struct loader *loader UNUSED, const char *program UNUSED,
                  const char *function UNUSED) {
    return -ENOSYS;
}

void loader_detach(struct loader *loader UNUSED, const char *program UNUSED) {}

int loader_attach_by_descriptor(const struct loader *loader UNUSED, const char *program UNUSED) {
    return -ENOSYS;
}

int loader_iterate(const struct loader *loader UNUSED, const char *program UNUSED,
                   struct buffer *out UNUSED) {
    return -ENOSYS;
}

int loader_update(const struct loader *loader UNUSED, const char *map UNUSED,
                  const void *key UNUSED, const void *value UNUSED) {
    return -ENOSYS;
}

int loader_pop(const struct loader *loader UNUSED, const char *map UNUSED, void *value UNUSED) {
    return -ENOSYS;
}
