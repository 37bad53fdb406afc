#include "daemon/sources/bpf/loader.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
#define MAX_PROGRAMS 16
#define MAX_OUTPUT_BYTES (16 * MIB)

struct loader {
    struct bpf_object *object;
    struct bpf_link *links[MAX_PROGRAMS]; // In the object's order of programs.
    void *state;
    size_t state_bytes;
};

DEFINE_CLEANUP(struct btf, btf__free)

static int64_t per_cpu_offset(const struct btf *types, const char *name) {
    int id = btf__find_by_name_kind(types, ".data..percpu", BTF_KIND_DATASEC);
    const struct btf_type *section = id < 0 ? NULL : btf__type_by_id(types, (uint32_t)id);
    for (int i = 0; section && i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *variable = &btf_var_secinfos(section)[i];
        if (streq(btf__name_by_offset(types, btf__type_by_id(types, variable->type)->name_off),
                  name))
            return variable->offset;
    }
    return -1;
}

// Going by the run queue works where kallsyms lists no variables.
static int64_t find_preempt_count(const struct btf *types) {
    int64_t queue = per_cpu_offset(types, "runqueues");
    int64_t count = per_cpu_offset(types, "__preempt_count");
    // In Linux 6.2 to 6.14 it follows the pointer to the current task.
    int64_t hot = per_cpu_offset(types, "pcpu_hot");
    if (count < 0 && hot >= 0)
        count = hot + (int64_t)sizeof(void *);
    return queue < 0 || count < 0 ? 0 : count - queue;
}

static bool has_type(const struct btf *types, const char *name) {
    return btf__find_by_name_kind(types, name, BTF_KIND_TYPEDEF) >= 0;
}

int loader_study_kernel(struct kernel_facts *facts, struct error *error) {
    CLEANUP(btf__freep) struct btf *types = btf__parse_raw(KERNEL_TYPES);
    if (!types)
        return error_set(error, last_error(),
                         "can't read " KERNEL_TYPES ": %m. The kernel needs CONFIG_DEBUG_INFO_BTF");
    struct utsname names;
    uname(&names);
    *facts =
        (struct kernel_facts){.is_real_time = strstr(names.version, "PREEMPT_RT"),
                              .has_irq_work_entry = has_type(types, "btf_trace_irq_work_entry"),
                              .has_sched_exit = has_type(types, "btf_trace_sched_exit_tp"),
                              .preempt_count_offset = find_preempt_count(types)};
    return 0;
}

int loader_open(const void *object, size_t size, struct loader **result) {
    CLEANUP(loader_freep) struct loader *loader = calloc(1, sizeof *loader);
    if (!loader)
        return -ENOMEM;
    if (!getenv("PROFD_BPF_LOG"))
        libbpf_set_print(NULL);
    struct bpf_object_open_opts options = {.sz = sizeof options, .object_name = "profd"};
    loader->object = bpf_object__open_mem(object, size, &options);
    if (!loader->object)
        return last_error();
    *result = TAKE(loader);
    return 0;
}

void loader_free(struct loader *loader) {
    if (!loader)
        return;
    for (size_t i = 0; i < MAX_PROGRAMS; i++)
        bpf_link__destroy(loader->links[i]);
    if (loader->state)
        munmap(loader->state, loader->state_bytes);
    bpf_object__close(loader->object);
    free(loader);
}

static struct bpf_program *find_program(const struct loader *loader, const char *name) {
    return bpf_object__find_program_by_name(loader->object, name);
}

static struct bpf_map *find_map(const struct loader *loader, const char *name) {
    return bpf_object__find_map_by_name(loader->object, name);
}

static size_t number_of(const struct loader *loader, const char *name) {
    size_t number = 0;
    struct bpf_program *program = bpf_object__next_program(loader->object, NULL);
    for (; !streq(bpf_program__name(program), name); number++)
        program = bpf_object__next_program(loader->object, program);
    assert(number < MAX_PROGRAMS);
    return number;
}

void loader_leave_out(struct loader *loader, const char *program) {
    bpf_program__set_autoload(find_program(loader, program), false);
}

void loader_let_sleep(struct loader *loader, const char *program) {
    bpf_program__set_flags(find_program(loader, program), BPF_F_SLEEPABLE);
}

void loader_size_map(struct loader *loader, const char *map, uint32_t entries) {
    bpf_map__set_max_entries(find_map(loader, map), entries);
}

int loader_load(struct loader *loader, const void *settings, size_t settings_bytes, void **result) {
    int r =
        bpf_map__set_initial_value(find_map(loader, ".rodata.settings"), settings, settings_bytes);
    if (r == 0)
        r = bpf_object__load(loader->object);
    if (r < 0)
        return r;
    const struct bpf_map *map = find_map(loader, ".data.state");
    size_t size = bpf_map__value_size(map);
    void *state = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    if (state == MAP_FAILED)
        return last_error();
    loader->state = state;
    loader->state_bytes = size;
    *result = state;
    return 0;
}

int loader_attach(struct loader *loader, const char *program, const char *function) {
    struct bpf_link **link = &loader->links[number_of(loader, program)];
    if (*link)
        return 0;
    if (function)
        *link = bpf_program__attach_kprobe(find_program(loader, program), false, function);
    else
        *link = bpf_program__attach(find_program(loader, program));
    return *link ? 0 : last_error();
}

void loader_detach(struct loader *loader, const char *program) {
    size_t number = number_of(loader, program);
    bpf_link__destroy(TAKE(loader->links[number]));
}

int loader_attach_by_descriptor(const struct loader *loader, const char *program) {
    return bpf_raw_tracepoint_open(NULL, bpf_program__fd(find_program(loader, program)));
}

int loader_iterate(const struct loader *loader, const char *program, struct buffer *out) {
    CLEANUP(closep)
    int fd = bpf_iter_create(bpf_link__fd(loader->links[number_of(loader, program)]));
    if (fd < 0)
        return fd;
    buffer_clear(out);
    int r = -EAGAIN;
    // The kernel takes a break after a million tasks without output.
    while (r == -EAGAIN)
        r = buffer_read_fd(out, fd, MAX_OUTPUT_BYTES);
    return r;
}

int loader_update(const struct loader *loader, const char *map, const void *key,
                  const void *value) {
    return bpf_map_update_elem(bpf_map__fd(find_map(loader, map)), key, value, BPF_ANY);
}

int loader_pop(const struct loader *loader, const char *map, void *value) {
    return bpf_map_lookup_and_delete_elem(bpf_map__fd(find_map(loader, map)), NULL, value);
}
