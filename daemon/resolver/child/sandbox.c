// Runs once in the resolver, on its only thread, before it reads any stranger's bytes.
#include "daemon/resolver/child/sandbox.h"

#include "core/base/base.h"
#include "daemon/base/privileges.h"

#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define MAX_MEMORY_BYTES (1536 * MIB)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true // Its shadow memory counts as data.
#else
#define SANITIZED false
#endif

static int add_rules(scmp_filter_ctx filter) {
    static const int allowed[] = {
        SCMP_SYS(brk),         SCMP_SYS(clock_gettime),
        SCMP_SYS(close),       SCMP_SYS(exit),
        SCMP_SYS(exit_group),  SCMP_SYS(futex),
        SCMP_SYS(madvise),     SCMP_SYS(mremap),
        SCMP_SYS(munmap),      SCMP_SYS(pread64),
        SCMP_SYS(read),        SCMP_SYS(recvmsg),
        SCMP_SYS(write),       SCMP_SYS(rt_sigreturn),
        SCMP_SYS(sysinfo),     SCMP_SYS(restart_syscall),
        SCMP_SYS(sigaltstack),
    };
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
        int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
        if (r < 0)
            return r;
    }
    struct scmp_arg_cmp not_executable = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
    int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1, not_executable);
    if (r < 0)
        return r;
    r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), 1, not_executable);
    if (r < 0)
        return r;
    // Its own priority alone: the daemon may have the same user.
    r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(setpriority), 2,
                         SCMP_A0(SCMP_CMP_EQ, PRIO_PROCESS), SCMP_A1(SCMP_CMP_EQ, 0));
    if (r < 0)
        return r;
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
                            SCMP_A1(SCMP_CMP_EQ, F_GETFD));
}

static int filter_system_calls(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return -ENOMEM;
    int r = add_rules(filter);
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

int sandbox_enter(void) {
    // Under memory pressure the daemon is spared. Its resolver can be replaced.
    CLEANUP(closep) int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    (void)!write(score, "0", 1);
    closep(&score);
    if (!SANITIZED)
        setrlimit(RLIMIT_DATA,
                  &(struct rlimit){.rlim_cur = MAX_MEMORY_BYTES, .rlim_max = MAX_MEMORY_BYTES});
    int r = privileges_drop(PRIVILEGES_ROOT_TO_NOBODY);
    if (r < 0)
        return r;
    // It sees every process's stack, so no other process of its user may look into it.
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return last_error();
    return filter_system_calls();
}
