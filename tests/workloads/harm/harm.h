// For workloads that are hard on a recorder. Each prints a line once it has done what its
// arguments ask, and then goes on until it is killed.
#pragma once

#include "../spin.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096L
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

static inline long number(const char *text) {
    return strtol(text, NULL, 10);
}

static inline bool is(const char *text, const char *expected) {
    return strcmp(text, expected) == 0;
}

static inline void say_ready(void) {
    puts("ready");
    fflush(stdout);
}

// A line of input, or its end.
static inline void await_cue(void) {
    getchar();
}

static inline _Noreturn void idle(void) {
    for (;;)
        pause();
}

// True in the child, which dies with its parent.
static inline bool fork_child(void) {
    pid_t pid = fork();
    require(pid >= 0, "fork");
    if (pid == 0)
        require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "prctl");
    return pid == 0;
}

static inline void *map_writable_code(size_t bytes) {
    void *code = mmap(NULL, bytes, ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(code != MAP_FAILED, "mmap");
    return code;
}

// Knuth's 64-bit generator, of which only the high bits are any good.
INLINE unsigned next_random(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(*state >> 33);
}
