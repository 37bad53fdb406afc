#include "core/base/io.h"
#include "daemon/base/log.h"
#include "daemon/snapshots/hooks.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>

#define EXIT_NOT_RUN 127

// With no new privileges, not even root's exec brings them back.
static int drop_capabilities(void) {
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++) {
    }
    cap_t none = cap_init();
    int r = none && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && cap_set_proc(none) == 0
                ? 0
                : last_error();
    cap_free(none);
    return r;
}

static void give_up_advantages(void) {
    CLEANUP(closep) int score = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    struct rlimit files;
    char sign = 0;
    if (pread(score, &sign, 1, 0) == 1 && sign == '-')
        (void)io_write_all(score, "0", 1);
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur > FD_SETSIZE)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){FD_SETSIZE, files.rlim_max});
}

void hook_exec(char **arguments) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    give_up_advantages();
    int r = drop_capabilities();
    if (r == 0)
        execv(arguments[0], arguments);
    log_error("can't run %s: %s", arguments[0], strerror(r < 0 ? -r : errno));
    _exit(EXIT_NOT_RUN);
}
