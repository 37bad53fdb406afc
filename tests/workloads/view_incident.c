// view_incident MODE: a light, steady load, or one incident.
//   steady       runs until it is killed. On SIGUSR1 it spends a while in the kernel.
//   hog, forks   burn CPU, or fork, for a moment.
//   stall FILE   waits 400 ms for a file lock that its child holds.
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline)) static void

static volatile sig_atomic_t signalled;
static volatile unsigned sink;

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

__attribute__((always_inline)) static inline void inlined_step(unsigned i) {
    sink = sink * 31 / (i | 1) + i; // The line that tests look for.
}

__attribute__((always_inline)) static inline void burn(double ms) {
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (unsigned i = 0; i < 50000; i++)
            inlined_step(i);
}

FRAME parse_request(void) {
    burn(1);
}

FRAME render_reply(void) {
    burn(2);
}

FRAME rebuild_cache(void) {
    burn(500);
}

FRAME read_zeros(void) {
    static char data[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    for (double end = cpu_ms() + 500; fd >= 0 && cpu_ms() < end;)
        sink += (unsigned)read(fd, data, sizeof data);
    close(fd);
}

FRAME spawn_workers(void) {
    for (double end = cpu_ms() + 400; cpu_ms() < end; wait(NULL))
        if (fork() == 0)
            _exit(0);
}

FRAME wait_for_lock(const char *path) {
    int held = open(path, O_RDWR | O_CREAT, 0600), wanted = open(path, O_RDWR);
    if (held < 0 || wanted < 0 || flock(held, LOCK_EX) < 0)
        exit(1);
    if (fork() == 0) {
        usleep(400000);
        _exit(0);
    }
    close(held);
    flock(wanted, LOCK_EX);
    wait(NULL);
}

static void on_signal(int number) {
    signalled = number;
}

FRAME serve(void) {
    // Pauses of one length would beat against the sampling clock.
    for (unsigned turn = 0;; turn++) {
        parse_request();
        render_reply();
        usleep(turn * 7919 % 50000);
        if (signalled) {
            read_zeros();
            signalled = 0;
        }
    }
}

int main(int argc, char **argv) {
    signal(SIGUSR1, on_signal);
    if (argc == 2 && strcmp(argv[1], "steady") == 0)
        serve();
    else if (argc == 2 && strcmp(argv[1], "hog") == 0)
        rebuild_cache();
    else if (argc == 2 && strcmp(argv[1], "forks") == 0)
        spawn_workers();
    else if (argc == 3 && strcmp(argv[1], "stall") == 0)
        wait_for_lock(argv[2]);
    else
        return 2;
    return 0;
}
