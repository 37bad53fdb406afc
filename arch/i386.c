// As tasks of an x86_64 kernel.
#include "arch/arch.h"

#include <elf.h>

const struct arch arch_i386 = {
    .name = "i386",
    .elf_machine = EM_386,
    .word_bytes = 4,
    .perf_mask = ARCH_BITS(0, 8),
    .perf_slots = {9, {0, 3, 1, 2, 6, 7, 5, 4, ARCH_PC}},
    .sp = 4,
    .fp = 5,
    .ra = 8,
    .callee_saved = ARCH_BIT(3) | ARCH_BITS(5, 7),
    .code_mask = UINT32_MAX,
    .call_pushes_ra = true,
    .record_fp_offset = 0,
    .record_ra_offset = 4,
    .set_fp = {{3, {0x55, 0x89, 0xe5}}, {3, {0x55, 0x8b, 0xec}}}, // push %ebp; mov %esp,%ebp
    .plt_header_bytes = 16,
    .plt_entry_bytes = 16,
};
