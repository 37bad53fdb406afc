// beat NAME COUNT: fires the tracepoint task:task_rename exactly COUNT times, from a known stack.
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((noinline)) static void beat(const char *name) {
    prctl(PR_SET_NAME, name);
}

int main(int argc, char **argv) {
    for (long left = argc > 2 ? strtol(argv[2], NULL, 10) : 0; left > 0; left--)
        beat(argv[1]);
    return 0;
}
