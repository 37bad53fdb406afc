#include "arch/arch.h"

#include <elf.h>

const struct arch arch_x86_64 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .word_bytes = 8,
    .perf_mask = ARCH_BITS(0, 8) | ARCH_BITS(16, 23),
    .perf_slots = {17, {0, 3, 2, 1, 4, 5, 6, 7, ARCH_PC, 8, 9, 10, 11, 12, 13, 14, 15}},
    .compat = &arch_i386,
    .saved = {.words = 21,
              .pc = 16,
              .sp = 19,
              .syscall = 15,
              .arguments = {14, 13, 12, 7},
              .mode = 17,
              .compat_mode = 0x23, // The code segment.
              .has_own_order = true,
              .word_of_slot = {10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0}},
    .sp = 7,
    .fp = 6,
    .ra = 16,
    .callee_saved = ARCH_BIT(3) | ARCH_BIT(6) | ARCH_BITS(12, 15),
    .code_mask = UINT64_MAX,
    .call_pushes_ra = true,
    .record_fp_offset = 0,
    .record_ra_offset = 8,
    // push %rbp; mov %rsp,%rbp. The move alone may be taking the address of a buffer.
    .set_fp = {{4, {0x55, 0x48, 0x89, 0xe5}}, {4, {0x55, 0x48, 0x8b, 0xec}}},
    .thread_call = {6, {0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1}}, // xor %ebp,%ebp; pop %rdi; call *%r9
    // mov %rbx,%rsp; mov (%rsp),%rdi
    .context_return = {7, {0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24}},
    .sigreturn = {9, {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}}, // mov $15,%rax; syscall
    .sigcontext_offset = 40,
    .sigcontext = {17, {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, ARCH_PC}},
    .plt_header_bytes = 16,
    .plt_entry_bytes = 16,
};
