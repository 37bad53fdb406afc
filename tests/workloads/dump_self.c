// dump_self FILE: interrupts itself inside a libc callback, writes the registers and the stack to
// FILE as unwind_dump reads them, and prints its executable mappings.
// For riscv64, whose signal context starts with the registers in perf's order.
#include "spin.h"

#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

enum {
    REGISTERS = 32,
    SP = 2
};

static char **arguments;

static int print_mappings(struct dl_phdr_info *object, size_t size __attribute__((unused)),
                          void *unused __attribute__((unused))) {
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD && (part->p_flags & PF_X))
            printf("%ju %ju %ju %s\n", (uintmax_t)object->dlpi_addr + part->p_vaddr,
                   (uintmax_t)object->dlpi_addr + part->p_vaddr + part->p_memsz,
                   (uintmax_t)part->p_offset,
                   *object->dlpi_name ? object->dlpi_name : arguments[0]);
    return 0;
}

static void dump(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
                 void *context) {
    const uint64_t *registers = (const void *)&((ucontext_t *)context)->uc_mcontext;
    const char *sp = (const char *)registers[SP];
    int fd = open(arguments[1], O_WRONLY | O_CREAT, 0600);
    _exit(write(fd, registers, REGISTERS * sizeof *registers) < 0 ||
          write(fd, sp, (size_t)((char *)arguments - sp)) < 0);
}

FRAME static void leaf(void) {
    for (;;)
        spin_rounds(1000);
}

FRAME static int compare(const void *a, const void *b) {
    ualarm(20000, 0);
    leaf();
    return a < b;
}

FRAME static void sorter(int count) {
    int items[count]; // NOLINT(clang-diagnostic-vla): it makes the frame's size variable.
    qsort(items, (size_t)count, sizeof *items, compare);
}

int main(int argc, char **argv) {
    arguments = argv;
    dl_iterate_phdr(print_mappings, NULL);
    fflush(stdout);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = dump, .sa_flags = SA_SIGINFO}, NULL);
    sorter(argc);
    return 1;
}
