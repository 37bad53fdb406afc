// Threads that wait in known places. It prints a line when a scene is set, and moves on when it
// reads one.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define STACK_BYTES ((size_t)128 * 1024)
#define MS 1000000L

static pthread_mutex_t mutexes[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_locked;
static int lock_fds[2], pipe_fds[2], socket_fds[2], child_fds[2];
static volatile char *missing_page;
static atomic_int started;

static void check(bool is_fine, const char *what) {
    if (!is_fine) {
        perror(what);
        exit(1);
    }
}

static void nap(long ns) {
    nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

static void cue(const char *line) {
    char answer[16];
    puts(line);
    fflush(stdout);
    if (!fgets(answer, sizeof answer, stdin))
        exit(0);
}

struct role {
    const char *name;
    void (*act)(void);
};

KEPT static void *play(void *argument) {
    const struct role *role = argument;
    pthread_setname_np(pthread_self(), role->name);
    started++;
    role->act();
    return NULL;
}

static pthread_t cast(const struct role *role, void *stack) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    if (stack)
        pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    else
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
    check(pthread_create(&thread, &attributes, play, (void *)role) == 0, "pthread_create");
    return thread;
}

static void await_start(int count) {
    while (started < count)
        nap(MS);
}

// Touching these pages blocks until the descriptor is closed.
static int withhold(volatile void *start, size_t size) {
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    check(fd >= 0 && ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0 &&
              ioctl(fd, UFFDIO_REGISTER,
                    &(struct uffdio_register){.range = {(uintptr_t)start, size},
                                              .mode = UFFDIO_REGISTER_MODE_MISSING}) == 0,
          "userfaultfd");
    return fd;
}

static void *map(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void open_lock(void) {
    char path[64];
    lock_fds[0] = memfd_create("lock", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", lock_fds[0]);
    lock_fds[1] = open(path, O_RDONLY);
    check(flock(lock_fds[0], LOCK_EX) == 0, "flock");
}

KEPT static void on_mutex(void) {
    pthread_mutex_lock(&mutexes[0]);
}

KEPT static void on_flock(void) {
    flock(lock_fds[1], LOCK_EX);
    flock(lock_fds[1], LOCK_UN);
}

KEPT static void on_pipe(void) {
    check(read(pipe_fds[0], &(char){0}, 1) == 1, "read");
}

KEPT static void on_socket(void) {
    check(recv(socket_fds[0], &(char){0}, 1, 0) == 1, "recv");
}

KEPT static void on_fault(void) {
    *missing_page = 1;
}

static int read_and_exit(void *unused) {
    (void)unused;
    return syscall(SYS_read, child_fds[0], &(char){0}, 1) != 1;
}

// The one uninterruptible wait that needs no slow device.
KEPT static void on_vfork(void) {
    waitpid(clone(read_and_exit, (char *)map(STACK_BYTES) + STACK_BYTES,
                  CLONE_VFORK | CLONE_VM | CLONE_FILES | SIGCHLD, NULL),
            NULL, 0);
}

static void kinds(void) {
    static const struct role roles[] = {{"mutex", on_mutex}, {"flock", on_flock},
                                        {"pipe", on_pipe},   {"socket", on_socket},
                                        {"fault", on_fault}, {"vfork", on_vfork}};
    enum {
        COUNT = sizeof roles / sizeof roles[0]
    };
    pthread_t threads[COUNT];
    check(!pipe(pipe_fds) && !pipe(child_fds) && !socketpair(AF_UNIX, SOCK_STREAM, 0, socket_fds),
          "pipe");
    pthread_mutex_lock(&mutexes[0]);
    open_lock();
    missing_page = map((size_t)getpagesize());
    int fault_fd = withhold(missing_page, (size_t)getpagesize());
    for (int i = 0; i < COUNT; i++)
        threads[i] = cast(&roles[i], NULL);
    await_start(COUNT);
    puts("blocked");
    fflush(stdout);
    getchar();
    pthread_mutex_unlock(&mutexes[0]);
    flock(lock_fds[0], LOCK_UN);
    close(fault_fd);
    check(write(pipe_fds[1], "", 1) + write(socket_fds[1], "", 1) + write(child_fds[1], "", 1) == 3,
          "write");
    for (int i = 0; i < COUNT; i++)
        pthread_join(threads[i], NULL);
}

KEPT static void lock_a_then_b(void) {
    pthread_mutex_lock(&mutexes[0]);
    pthread_barrier_wait(&both_locked);
    pthread_mutex_lock(&mutexes[1]);
}

KEPT static void lock_b_then_a(void) {
    pthread_mutex_lock(&mutexes[1]);
    pthread_barrier_wait(&both_locked);
    pthread_mutex_lock(&mutexes[0]);
}

KEPT static void on_timer(void) {
    for (;;)
        nap(500 * MS);
}

KEPT static void on_nothing(void) {
    for (;;)
        pause();
}

static void crowd(const struct role *role, int count) {
    for (int i = 0; i < count; i++)
        cast(role, NULL);
    await_start(count);
}

// COUNT threads that never wake, and then two that wait for each other.
static void deadlock(int count) {
    static const struct role idle = {"idle", on_nothing}, first = {"first", lock_a_then_b},
                             second = {"second", lock_b_then_a};
    crowd(&idle, count);
    pthread_barrier_init(&both_locked, NULL, 2);
    cast(&first, NULL);
    cast(&second, NULL);
    await_start(count + 2);
    cue("blocked");
}

// COUNT threads on timeouts, and twelve stalls among them.
static void flood(int count) {
    static const struct role idle = {"idle", on_timer}, victim = {"victim", on_flock};
    crowd(&idle, count);
    open_lock();
    cue("idling");
    for (int i = 0; i < 12; i++) {
        pthread_t thread = cast(&victim, NULL);
        await_start(count + i + 1);
        nap(200 * MS);
        flock(lock_fds[0], LOCK_UN);
        pthread_join(thread, NULL);
        flock(lock_fds[0], LOCK_EX);
    }
    cue("done");
}

// Whoever reads on past the end of this thread's stack hangs.
static void trap(void) {
    static const struct role trapped = {"trapped", on_nothing};
    char *stack = map(2 * STACK_BYTES);
    withhold(stack + STACK_BYTES, STACK_BYTES);
    cast(&trapped, stack);
    await_start(1);
    cue("blocked");
}

KEPT static void on_cpu(void) {
    for (volatile int spins = 0;; spins++) {
    }
}

KEPT static void on_leftover_cpu(void) {
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    on_cpu();
}

static void stay_on_this_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void starve(void) {
    static const struct role hog = {"hog", on_cpu}, starved = {"starved", on_leftover_cpu};
    stay_on_this_cpu();
    cast(&hog, NULL);
    cast(&starved, NULL);
    await_start(2);
    cue("starving");
}

KEPT static void echo(void) {
    for (char byte; read(socket_fds[0], &byte, 1) == 1;)
        check(write(socket_fds[0], &byte, 1) == 1, "write");
}

// Two threads on one CPU that do nothing but wake each other.
static void storm(void) {
    static const struct role partner = {"echo", echo};
    stay_on_this_cpu();
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, socket_fds) == 0, "socketpair");
    cast(&partner, NULL);
    puts("storming");
    fflush(stdout);
    for (char byte = 0;;)
        check(write(socket_fds[1], &byte, 1) + read(socket_fds[1], &byte, 1) == 2, "echo");
}

// As a container's filter would.
static void run_without_bpf(char **command) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0 &&
              execv(*command, command) == 0,
          *command);
}

KEPT static void naps(int count, long ms) {
    for (int i = 0; i < count; i++)
        nap(ms * MS);
}

int main(int count, char **arguments) {
    const char *scene = count > 1 ? arguments[1] : "";
    int number = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 0;
    if (strcmp(scene, "kinds") == 0)
        kinds();
    else if (strcmp(scene, "deadlock") == 0)
        deadlock(number);
    else if (strcmp(scene, "flood") == 0)
        flood(number);
    else if (strcmp(scene, "trap") == 0)
        trap();
    else if (strcmp(scene, "starve") == 0)
        starve();
    else if (strcmp(scene, "storm") == 0)
        storm();
    else if (strcmp(scene, "without-bpf") == 0 && count > 2)
        run_without_bpf(arguments + 2);
    else if (strcmp(scene, "naps") == 0 && count > 3)
        naps(number, strtol(arguments[3], NULL, 10));
    else
        return 2;
    return 0;
}
