#include "arch/arch.h"

#include <elf.h>

#define X0_TO_SP_AND_PC                                                                            \
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,  \
        26, 27, 28, 29, 30, 31, ARCH_PC

const struct arch arch_aarch64 = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .word_bytes = 8,
    .perf_mask = ARCH_BITS(0, 32),
    .perf_slots = {33, {X0_TO_SP_AND_PC}},
    .saved = {.words = 33, .pc = 32, .sp = 31, .syscall = 35, .arguments = {0, 1, 2, 3}},
    .sp = 31,
    .fp = 29,
    .ra = 30,
    .callee_saved = ARCH_BITS(19, 29),
    // Code lies below 2^48 unless a program asks the kernel for more.
    .code_mask = ARCH_BITS(0, 47),
    .record_fp_offset = 0,
    .record_ra_offset = 8,
    .record_floats = true,
    .set_fp = {{4, {0xfd, 0x03, 0x00, 0x91}}},                          // mov x29, sp
    .sigreturn = {8, {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4}}, // mov x8, #139; svc #0
    .sigcontext_offset = 128 + 176 + 8, // siginfo, the head of ucontext, the fault address
    .sigcontext = {33, {X0_TO_SP_AND_PC}},
    .plt_header_bytes = 32,
    .plt_entry_bytes = 16,
};
