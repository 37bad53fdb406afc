// large COUNT: has 400,000 functions, and keeps touching its own file and starting itself again.
// It must be run by a path that its user owns.
#include "harm.h"

#include <fcntl.h>
#include <sys/stat.h>

#define RUN_MS 50
#define REST_MS 600

__asm__(".pushsection .text\n"
        ".macro filler\n"
        ".type one_of_the_many_functions_of_a_large_program_\\@, @function\n"
        "one_of_the_many_functions_of_a_large_program_\\@:\n"
        ".cfi_startproc\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size one_of_the_many_functions_of_a_large_program_\\@, 1\n"
        ".endm\n"
        ".rept 400000\n"
        "filler\n"
        ".endr\n"
        ".popsection");

int main(int argc, char **argv) {
    require(argc == 2, "usage");
    spin(RUN_MS);
    // A file that changes before the recorder has got to its samples would not be read at all.
    usleep(REST_MS * 1000);
    require(utimensat(AT_FDCWD, argv[0], NULL, 0) == 0, "utimensat");
    long runs_left = number(argv[1]);
    if (runs_left == 0)
        say_ready();
    char argument[32];
    snprintf(argument, sizeof argument, "%ld", runs_left - 1);
    execl(argv[0], argv[0], argument, NULL);
    return 1;
}
