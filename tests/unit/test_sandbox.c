#include "core/base/base.h"
#include "daemon/resolver/child/sandbox.h"
#include "tests/unit/test.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

static bool is_refused(long result) {
    return result < 0 && errno == EPERM;
}

TEST(the_sandbox_allows_no_file_and_no_socket) {
    int status, pipe_fds[2];
    char byte;
    struct stat file;
    assert_int_equal(pipe(pipe_fds), 0);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        _exit(!(sandbox_enter() == 0 && write(pipe_fds[1], "x", 1) == 1 &&
                read(pipe_fds[0], &byte, 1) == 1 && is_refused(open("/dev/null", O_RDONLY)) &&
                is_refused(stat("/", &file)) && is_refused(socket(AF_INET, SOCK_STREAM, 0)) &&
                is_refused(socket(AF_UNIX, SOCK_STREAM, 0)) && is_refused(kill(parent, 0)) &&
                is_refused(execl("/bin/false", "false", NULL))));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sandbox_allows_no_file_and_no_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
