// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reports where mremap puts code. It runs in the calling process, with its mappings locked, and
// allocates nothing.
#include "daemon/sources/bpf/kernel.h"
#include "daemon/sources/moves/bpf/shared.h"

// Only the kernel calls the program.
#pragma clang diagnostic ignored "-Wmissing-prototypes"

char licence_name[] SEC("license") = "Dual MIT/GPL";

const volatile struct move_settings settings SEC(".rodata.settings");
struct move_state state SEC(".data.state");

struct {
    __uint(type, MAP_QUEUE);
    __uint(max_entries, 256);
    __type(value, struct move);
} moves SEC(".maps");

// copy_vma(struct vm_area_struct **old, address, length, ...) has mremap as its only caller.
// The old mapping is read through its address, since the verifier has no type for a pointer's
// pointer.
SEC("fentry/copy_vma")
int on_move(uint64_t *arguments) {
    uint64_t place = 0;
    const struct vm_area_struct *old = NULL;
    bpf_probe_read_kernel(&place, sizeof place, arguments);
    bpf_probe_read_kernel(&old, sizeof old, (void *)place);
    if (!(BPF_CORE_READ(old, vm_flags) & VMA_EXECUTABLE))
        return 0;
    const struct task_struct *task = (void *)bpf_get_current_task();
    struct move move = {
        .time_ns = bpf_ktime_get_ns(),
        .start = arguments[1],
        .end = arguments[1] + arguments[2],
        .pid = id_in_namespace(BPF_CORE_READ(task, group_leader), settings.pid_namespace)};
    if (move.pid == 0)
        return 0;
    if (bpf_map_push_elem(&moves, &move, 0) < 0)
        state.has_lost_moves = true;
    state.has_moves = true;
    return 0;
}
