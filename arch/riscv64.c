#include "arch/arch.h"

#include <elf.h>

#define PC_AND_X1_TO_X31                                                                           \
    ARCH_PC, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,    \
        24, 25, 26, 27, 28, 29, 30, 31

const struct arch arch_riscv64 = {
    .name = "riscv64",
    .elf_machine = EM_RISCV,
    .word_bytes = 8,
    .perf_mask = ARCH_BITS(0, 31),
    .perf_slots = {32, {PC_AND_X1_TO_X31}},
    .saved = {.words = 32, .pc = 0, .sp = 2, .syscall = 17, .arguments = {10, 11, 12, 13}},
    .sp = 2,
    .fp = 8,
    .ra = 1,
    .callee_saved = ARCH_BITS(8, 9) | ARCH_BITS(18, 27),
    .code_mask = UINT64_MAX,
    .record_fp_offset = -16,
    .record_ra_offset = -8,
    .sigreturn = {8, {0x93, 0x08, 0xb0, 0x08, 0x73, 0x00, 0x00, 0x00}}, // li a7, 139; ecall
    .sigcontext_offset = 128 + 176, // siginfo, the head of ucontext
    .sigcontext = {32, {PC_AND_X1_TO_X31}},
    .plt_header_bytes = 32,
    .plt_entry_bytes = 16,
};
