// Loads one source's BPF object, and attaches its programs, which are known by name. loader.c is
// the only user of libbpf, and loader_absent.c takes its place in a build without it.
// For the main thread, apart from the functions marked.
//
// A program must allocate nothing, and take no lock that can sleep, where the kernel holds a lock
// of its own. docs/internals/bpf.md lists each program's context.
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

// What differs between kernels in ways that libbpf does not adapt to by itself.
struct kernel_facts {
    bool is_real_time;
    bool has_irq_work_entry; // These two are tracepoints.
    bool has_sched_exit;
    int64_t preempt_count_offset; // From a CPU's run queue. 0 if the count is in the task.
};

int loader_study_kernel(struct kernel_facts *facts, struct error *error);

struct loader;

int loader_open(const void *object, size_t size, struct loader **loader);
void loader_free(struct loader *loader);
DEFINE_CLEANUP(struct loader, loader_free)

// Before loader_load.
void loader_leave_out(struct loader *loader, const char *program);
void loader_let_sleep(struct loader *loader, const char *program);
void loader_size_map(struct loader *loader, const char *map, uint32_t entries);

// SETTINGS fill the section .rodata.settings. The section .data.state is mapped at *STATE.
int loader_load(struct loader *loader, const void *settings, size_t settings_bytes, void **state);

// FUNCTION is for a kprobe, and otherwise NULL. It does nothing if the program is attached.
int loader_attach(struct loader *loader, const char *program, const char *function);
void loader_detach(struct loader *loader, const char *program);

// The rest is for any thread.

// Attaches a tracepoint's program until the descriptor that this returns is closed.
int loader_attach_by_descriptor(const struct loader *loader, const char *program);
// Runs an attached iterator. OUT is replaced with what it wrote.
int loader_iterate(const struct loader *loader, const char *program, struct buffer *out);
int loader_update(const struct loader *loader, const char *map, const void *key, const void *value);
// From a queue. -ENOENT if it is empty.
int loader_pop(const struct loader *loader, const char *map, void *value);
