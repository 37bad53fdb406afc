// For workloads whose true stacks are known: uses CPU time without adding a frame.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))

#define SPIN_MS 60 // 60 samples at the tests' rate.

INLINE void require(int condition, const char *what) {
    if (!condition) {
        perror(what);
        exit(1);
    }
}

INLINE void name_thread(const char *name) {
    require(prctl(PR_SET_NAME, name) == 0, "prctl");
}

INLINE long long thread_time_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

INLINE void spin_rounds(long rounds) {
    for (unsigned long x = 1; rounds > 0; rounds--) {
        x = x * x + 3;
        __asm__ volatile("" : "+r"(x));
    }
}

INLINE void spin(long ms) {
    for (long long end = thread_time_us() + ms * 1000; thread_time_us() < end;)
        spin_rounds(200000);
}
