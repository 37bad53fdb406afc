#include "daemon/sources/waits/syscalls.h"

#include <sys/syscall.h>

const uint8_t syscall_kinds[PROBE_SYSCALLS] = {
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
