// A name service can hang, and glibc ends a process that runs out of memory inside one of its
// modules. So a child asks, and the daemon itself never does.
#include "daemon/base/group.h"

#include "core/base/io.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#define ANSWER_TIMEOUT_MS 2000
#define DEATH_TIMEOUT_MS 100

static gid_t known_id = (gid_t)-1;

_Noreturn static void answer(int pipe_fd) {
    // If it gets stuck, it must not hold on to the descriptors from systemd.
    dup2(pipe_fd, STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
    const struct group *found = getgrnam("profd");
    if (found)
        (void)io_write_all(STDOUT_FILENO, &found->gr_gid, sizeof found->gr_gid);
    _exit(0);
}

static bool await_pipe(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

int group_look_up(void) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return last_error();
    CLEANUP(closep) int read_fd = ends[0];
    CLEANUP(closep) int write_fd = ends[1];
    pid_t child = fork();
    if (child < 0)
        return last_error();
    if (child == 0)
        answer(write_fd);
    closep(&write_fd);

    if (!await_pipe(read_fd, ANSWER_TIMEOUT_MS)) {
        kill(child, SIGKILL);
        if (await_pipe(read_fd, DEATH_TIMEOUT_MS))
            waitpid(child, NULL, 0);
        return -ETIMEDOUT;
    }
    gid_t id;
    if (read(read_fd, &id, sizeof id) == sizeof id)
        known_id = id;
    waitpid(child, NULL, 0);
    return 0;
}

gid_t group_id(void) {
    return known_id;
}
