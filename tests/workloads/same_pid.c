// same_pid FIRST SECOND: runs one program after the other under one pid.
#include "spin.h"

#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    pid_t pid = 0;
    for (int i = 1; i < argc; i++) {
        struct clone_args arguments = {
            .exit_signal = SIGCHLD, .set_tid = pid ? (uintptr_t)&pid : 0, .set_tid_size = pid != 0};
        pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
        if (pid == 0)
            execl(argv[i], argv[i], NULL);
        require(pid > 0 && waitpid(pid, NULL, 0) == pid, "clone3");
    }
    return 0;
}
