// C-SKY, ABI version 2.
#include "arch/arch.h"

#include <elf.h>

const struct arch arch_csky = {
    .name = "csky",
    .elf_machine = EM_CSKY,
    .word_bytes = 4,
    // tls, lr, pc, sp, r0 to r13 and r16 to r30. Left out: sr and orig_a0.
    .perf_mask = ARCH_BITS(0, 2) | ARCH_BIT(4) | ARCH_BITS(6, 34),
    .perf_slots = {33, {31, 15, ARCH_PC, 14, 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12,
                        13, 16, 17,      18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30}},
    .sp = 14,
    .fp = 8,
    .ra = 15,
    .callee_saved = ARCH_BITS(4, 11) | ARCH_BITS(16, 17),
    .code_mask = UINT32_MAX,
    .record_fp_offset = 0,
    .record_ra_offset = 4,
};
