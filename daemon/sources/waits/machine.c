#include "daemon/sources/waits/machine.h"

#include "core/base/base.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

// Positions in each architecture's struct pt_regs. Only x86 keeps another order than perf's.
#if defined(__x86_64__)
static const struct probe_registers layout = {21, 16, 19, 15, 13, 12, 7, 17, 0x23};
static const uint8_t perf_order[] = {10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0};
#define SAVED_WORD(slot) perf_order[slot]
#elif defined(__aarch64__)
static const struct probe_registers layout = {33, 32, 31, 35, 1, 2, 3};
#elif defined(__riscv) && __riscv_xlen == 64
static const struct probe_registers layout = {32, 0, 2, 17, 11, 12, 13};
#else
static const struct probe_registers layout = {0};
#endif

#ifndef SAVED_WORD
#define SAVED_WORD(slot) (slot)
#endif

static const uint8_t syscall_kinds[PROBE_SYSCALLS] = {
    [SYS_flock] = KIND_STALL,
    [SYS_write] = KIND_STALL,
    [SYS_writev] = KIND_STALL,
    [SYS_sendto] = KIND_STALL,
    [SYS_sendmsg] = KIND_STALL,
    [SYS_connect] = KIND_STALL,
    [SYS_fsync] = KIND_STALL,
    [SYS_fdatasync] = KIND_STALL,
    [SYS_clock_nanosleep] = KIND_TIMER,
    [SYS_nanosleep] = KIND_TIMER,
    [SYS_restart_syscall] = KIND_TIMER,
    [SYS_ppoll] = KIND_TIMER,
    [SYS_pselect6] = KIND_TIMER,
    [SYS_accept] = KIND_WORK,
    [SYS_accept4] = KIND_WORK,
    [SYS_epoll_pwait] = KIND_WORK,
    [SYS_epoll_pwait2] = KIND_WORK,
    [SYS_io_getevents] = KIND_WORK,
    [SYS_io_uring_enter] = KIND_WORK,
    [SYS_rt_sigsuspend] = KIND_WORK,
    [SYS_rt_sigtimedwait] = KIND_WORK,
    [SYS_wait4] = KIND_WORK,
    [SYS_waitid] = KIND_WORK,
    [SYS_futex] = KIND_FUTEX,
#ifdef SYS_fcntl
    [SYS_fcntl] = KIND_STALL,
#endif
#ifdef SYS_poll
    [SYS_poll] = KIND_TIMER,
    [SYS_select] = KIND_TIMER,
    [SYS_epoll_wait] = KIND_WORK,
    [SYS_pause] = KIND_WORK,
#endif
};

bool machine_describe(struct probe_settings *settings) {
    settings->registers = layout;
    memcpy(settings->syscall_kinds, syscall_kinds, sizeof syscall_kinds);
    return layout.words != 0;
}

struct machine_registers machine_convert(const uint64_t saved[PROBE_REGISTER_WORDS]) {
    bool is_compat = layout.compat_mode != 0 && (uint16_t)saved[layout.mode] == layout.compat_mode;
    struct machine_registers registers = {is_compat ? PERF_SAMPLE_REGS_ABI_32
                                                    : PERF_SAMPLE_REGS_ABI_64,
                                          saved[layout.pc], saved[layout.sp]};
    for (size_t slot = 0; slot < arch_host()->perf_slots.count; slot++)
        registers.sampled[slot] = saved[SAVED_WORD(slot)];
    return registers;
}
