// spin NAME [THREADS [paused]]: burns CPU under that thread name until it is killed.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

static pthread_barrier_t all_started;
static volatile unsigned long sink;

__attribute__((noinline)) static void spin_leaf(void) {
    for (int i = 0; i < 100000; i++)
        sink++;
}

__attribute__((noinline)) static void *spin_outer(void *unused) {
    pthread_barrier_wait(&all_started);
    while (sink != 1)
        spin_leaf();
    return unused;
}

int main(int argc, char **argv) {
    unsigned threads = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 1;
    sink = 2;
    prctl(PR_SET_NAME, argv[1]);
    if (argc > 3)
        raise(SIGSTOP);
    pthread_barrier_init(&all_started, NULL, threads);
    for (pthread_t thread; --threads > 0;)
        if (pthread_create(&thread, NULL, spin_outer, NULL) != 0)
            return 1;
    spin_outer(NULL);
    return 0;
}
