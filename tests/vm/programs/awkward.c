// Burns CPU below a signal handler, a libc callback and the vDSO, each in a thread of that name.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile unsigned long sink;

NOINLINE static void burn(void) {
    for (int i = 0; i < 1000000; i++)
        sink++;
}

NOINLINE static void on_signal(int number) {
    (void)number;
    burn();
}

NOINLINE static void signal_self(void) {
    raise(SIGUSR1);
}

NOINLINE static int compare(const void *a, const void *b) {
    burn();
    return *(const int *)a - *(const int *)b;
}

NOINLINE static void sort(void) {
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof *numbers, compare);
}

NOINLINE static void read_clock(void) {
    struct timespec now;
    for (int i = 0; i < 1000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

static struct job {
    const char *name;
    void (*run)(void);
} jobs[] = {{"signal", signal_self}, {"callback", sort}, {"vdso", read_clock}};

NOINLINE static void *repeat(void *argument) {
    const struct job *job = argument;
    prctl(PR_SET_NAME, job->name);
    while (job->run)
        job->run();
    return NULL;
}

int main(void) {
    signal(SIGUSR1, on_signal);
    pthread_t thread;
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        pthread_create(&thread, NULL, repeat, &jobs[i]);
    return pause();
}
