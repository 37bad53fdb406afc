#include "daemon/snapshots/hook_exec.h"

#include "core/base/io.h"
#include "daemon/base/log.h"
#include "daemon/base/privileges.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/select.h>

#define EXIT_NOT_RUN 127

static void give_up_advantages(void) {
    CLEANUP(closep) int score = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    char sign = 0;
    if (pread(score, &sign, 1, 0) == 1 && sign == '-')
        (void)io_write_all(score, "0", 1);
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur > FD_SETSIZE) {
        files.rlim_cur = FD_SETSIZE;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

void hook_exec(char **arguments) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    give_up_advantages();
    int r = privileges_drop(PRIVILEGES_SAME_USER);
    if (r == 0) {
        execv(arguments[0], arguments);
        r = last_error();
    }
    log_error("can't run %s: %s", arguments[0], strerror(-r));
    _exit(EXIT_NOT_RUN);
}
