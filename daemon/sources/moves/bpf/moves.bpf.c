// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reports where mremap puts code. One of the two programs is attached. Both run in the calling
// process, with its mappings locked, and allocate nothing.
#include "daemon/sources/bpf/kernel.h"
#include "daemon/sources/moves/bpf/shared.h"

// Only the kernel calls the programs.
#pragma clang diagnostic ignored "-Wmissing-prototypes"

char licence_name[] SEC("license") = "Dual MIT/GPL";

const volatile struct move_settings settings SEC(".rodata.settings");
struct move_state state SEC(".data.state");

struct {
    __uint(type, MAP_QUEUE);
    __uint(max_entries, 256);
    __type(value, struct move);
} moves SEC(".maps");

static __always_inline void report(const struct vm_area_struct *mapping, uint64_t start,
                                   uint64_t end) {
    if (!(BPF_CORE_READ(mapping, vm_flags) & VMA_EXECUTABLE))
        return;
    const struct task_struct *task = (void *)bpf_get_current_task();
    uint32_t pid = id_in_namespace(BPF_CORE_READ(task, group_leader), settings.pid_namespace);
    if (pid == 0)
        return;
    struct move move = {.time_ns = bpf_ktime_get_ns(), .start = start, .end = end, .pid = pid};
    if (bpf_map_push_elem(&moves, &move, 0) < 0)
        state.has_lost_moves = true;
    state.has_moves = true;
}

// From Linux 6.1, mappings are in a maple tree: ma_write(function, place, pivot, value).
SEC("tp_btf/ma_write")
int on_tree_write(uint64_t *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    if ((uint32_t)saved_register(task, settings.syscall_word) != settings.mremap_number)
        return 0;
    const struct ma_state *place = (void *)arguments[1];
    const struct vm_area_struct *mapping = (void *)arguments[3];
    if (mapping && BPF_CORE_READ(mapping, vm_mm) == task->mm)
        report(mapping, place->index, place->last + 1);
    return 0;
}

// copy_vma(struct vm_area_struct **old, address, length, ...) has mremap as its only caller.
SEC("fentry/copy_vma")
int on_copy(uint64_t *arguments) {
    // The verifier refuses to load a pointer to a pointer from the context itself.
    uint64_t place = 0;
    const struct vm_area_struct *old = NULL;
    bpf_probe_read_kernel(&place, sizeof place, arguments);
    bpf_probe_read_kernel(&old, sizeof old, (void *)place);
    report(old, arguments[1], arguments[1] + arguments[2]);
    return 0;
}
