// Runs in the guest, and runs the host's shell commands one at a time.
// Request: "SECONDS SCRIPT_BYTES INPUT_BYTES\n", the script, its input.
// Reply: "STATUS OUTPUT_BYTES ERROR_BYTES\n", its output, its errors.
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_TIMED_OUT 124

static char block[1 << 16];

static size_t at_most_a_block(size_t size) {
    return size < sizeof block ? size : sizeof block;
}

static int receive_file(FILE *from, size_t size) {
    int fd = memfd_create("agent", MFD_CLOEXEC);
    for (size_t count = 0; size > 0; size -= count) {
        count = fread(block, 1, at_most_a_block(size), from);
        if (count == 0 || write(fd, block, count) != (ssize_t)count)
            err(1, "receive");
    }
    lseek(fd, 0, SEEK_SET);
    return fd;
}

static size_t size_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
}

static void send_file(FILE *to, int fd, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, block, at_most_a_block(size - done), (off_t)done);
        if (count <= 0)
            err(1, "send");
        done += fwrite(block, 1, (size_t)count, to);
    }
}

static int run(const char *script, const int fds[3], int seconds) {
    pid_t pid = fork();
    if (pid == 0) {
        setpgid(0, 0);
        for (int i = 0; i < 3; i++)
            dup2(fds[i], i);
        execl("/bin/sh", "sh", "-ec", script, NULL);
        _exit(127);
    }
    int status = 0, pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pid_fd < 0)
        err(1, "start");
    int ended = poll(&(struct pollfd){pid_fd, POLLIN, 0}, 1, seconds * 1000);
    close(pid_fd);
    // It is not waited for, since it may be stuck on a mount for good.
    if (ended <= 0) {
        kill(-pid, SIGKILL);
        return STATUS_TIMED_OUT;
    }
    waitpid(pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void serve(FILE *from, FILE *to, char *line) {
    int seconds = (int)strtol(line, &line, 10);
    size_t script_bytes = strtoul(line, &line, 10), input_bytes = strtoul(line, &line, 10);
    char *script = calloc(1, script_bytes + 1);
    if (!script || fread(script, 1, script_bytes, from) != script_bytes)
        err(1, "read");
    int fds[3] = {receive_file(from, input_bytes), receive_file(from, 0), receive_file(from, 0)};
    int status = run(script, fds, seconds);
    size_t output_bytes = size_of(fds[1]), error_bytes = size_of(fds[2]);
    fprintf(to, "%d %zu %zu\n", status, output_bytes, error_bytes);
    send_file(to, fds[1], output_bytes);
    send_file(to, fds[2], error_bytes);
    fflush(to);
    for (int i = 0; i < 3; i++)
        close(fds[i]);
    free(script);
}

int main(int argc, char **argv) {
    int port = argc == 2 ? open(argv[1], O_RDWR | O_CLOEXEC) : -1;
    FILE *from = fdopen(port, "r"), *to = fdopen(port, "w");
    if (!from || !to)
        err(1, "open");
    fputs("ready\n", to);
    fflush(to);
    for (char line[64]; fgets(line, sizeof line, from);)
        serve(from, to, line);
    return 0;
}
