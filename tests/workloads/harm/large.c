// large COUNT: has 200,000 functions, and keeps touching its own file. After every few touches it
// starts itself again. It must be run by a path that its user owns.
#include "harm.h"

#include <fcntl.h>
#include <sys/stat.h>

#define TOUCHES_A_RUN 5

__asm__(".pushsection .text\n"
        ".macro filler\n"
        ".type one_of_the_many_functions_of_a_large_program_\\@, @function\n"
        "one_of_the_many_functions_of_a_large_program_\\@:\n"
        ".cfi_startproc\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size one_of_the_many_functions_of_a_large_program_\\@, 1\n"
        ".endm\n"
        ".rept 200000\n"
        "filler\n"
        ".endr\n"
        ".popsection");

FRAME static void touch_and_compute(const char *path) {
    require(utimensat(AT_FDCWD, path, NULL, 0) == 0, "utimensat");
    spin(20);
}

int main(int argc, char **argv) {
    require(argc == 2, "usage");
    for (int i = 0; i < TOUCHES_A_RUN; i++)
        touch_and_compute(argv[0]);
    long runs_left = number(argv[1]);
    if (runs_left == 0)
        say_ready();
    char argument[32];
    snprintf(argument, sizeof argument, "%ld", runs_left - 1);
    execl(argv[0], argv[0], argument, NULL);
    return 1;
}
