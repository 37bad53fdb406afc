// threads KIND COUNT
//   births   Starts and joins threads as fast as it can.
//   renames  Gives itself new names as fast as it can.
//   blocked  COUNT threads block for good, each at its own depth of a deep stack.
//   naps     COUNT threads nap at ever-changing depths, as an interpreter's would.
//   pool     Again and again, fills the page cache from its input, which is a disk larger than
//            memory, and grows a pool of COUNT threads. It says "ready" after each round.
#include "harm.h"

#include <alloca.h>
#include <pthread.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#define STACK_BYTES (64 * 1024L)
#define BLOCKED_FRAMES 700
#define NAP_US 120000 // Just over the default WaitThreshold=.
#define NAPS_BEFORE_READY 25

static pthread_barrier_t all_ready;

static pthread_t start_thread(void *(*function)(void *), long index) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_attr_setguardsize(&small, 0);
    pthread_t thread;
    require(pthread_create(&thread, &small, function, (void *)index) == 0, "pthread_create");
    pthread_attr_destroy(&small);
    return thread;
}

static void *do_nothing(void *unused) {
    return unused;
}

static void start_and_join(long index) {
    pthread_join(start_thread(do_nothing, index), NULL);
}

static void take_new_name(long index) {
    char name[32];
    snprintf(name, sizeof name, "name-%lx", index);
    name_thread(name);
}

static void storm(void (*step)(long), long count) {
    for (long i = 0;; i++) {
        step(i);
        if (i == count)
            say_ready();
    }
}

FRAME static void descend(long depth) {
    if (depth > 0) {
        descend(depth - 1);
        return;
    }
    pthread_barrier_wait(&all_ready);
    pause();
}

FRAME static void *block_deeply(void *index) {
    descend(BLOCKED_FRAMES + (long)index);
    return NULL;
}

FRAME static void nap(size_t padding_bytes) {
    volatile char *padding = alloca(padding_bytes);
    *padding = 0;
    usleep(NAP_US);
}

FRAME static void *keep_napping(void *index) {
    uint64_t random = (uint64_t)index;
    usleep(next_random(&random) % NAP_US);
    for (long i = 0;; i++) {
        nap(16 + next_random(&random) % 256 * 16);
        if (i == NAPS_BEFORE_READY)
            pthread_barrier_wait(&all_ready);
    }
    return NULL;
}

static void run_crowd(void *(*function)(void *), long count) {
    pthread_barrier_init(&all_ready, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        start_thread(function, i);
    pthread_barrier_wait(&all_ready);
    say_ready();
    idle();
}

static void fill_page_cache(void) {
    static char block[1 << 20];
    struct sysinfo machine;
    require(sysinfo(&machine) == 0, "sysinfo");
    for (size_t done = 0; done < machine.totalram * machine.mem_unit; done += sizeof block)
        if (read(STDIN_FILENO, block, sizeof block) <= 0)
            require(lseek(STDIN_FILENO, 0, SEEK_SET) == 0, "lseek");
}

static void *await_work(void *unused __attribute__((unused))) {
    idle();
}

static void grow_pool(long count) {
    for (long i = 0; i < count; i++) {
        start_thread(await_work, i);
        sched_yield();
    }
}

static void churn_pools(long count) {
    for (;;) {
        fill_page_cache();
        if (fork_child()) {
            grow_pool(count);
            _exit(0);
        }
        int status;
        wait(&status);
        require(status == 0, "the pool");
        say_ready();
    }
}

int main(int argc, char **argv) {
    require(argc == 3, "usage");
    const char *kind = argv[1];
    long count = number(argv[2]);
    if (is(kind, "births"))
        storm(start_and_join, count);
    else if (is(kind, "renames"))
        storm(take_new_name, count);
    else if (is(kind, "blocked"))
        run_crowd(block_deeply, count);
    else if (is(kind, "naps"))
        run_crowd(keep_napping, count);
    else if (is(kind, "pool"))
        churn_pools(count);
    return 1;
}
