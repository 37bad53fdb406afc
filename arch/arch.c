#include "arch/arch.h"

const struct arch *arch_host(void) {
#if defined(__x86_64__)
    return &arch_x86_64;
#elif defined(__aarch64__)
    return &arch_aarch64;
#elif defined(__riscv) && __riscv_xlen == 64
    return &arch_riscv64;
#elif defined(__csky__)
    return &arch_csky;
#else
#error "No table for this architecture: see arch/arch.h"
#endif
}

const struct arch *arch_for_elf(unsigned machine, unsigned word_bytes) {
    static const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_aarch64, &arch_riscv64,
                                             &arch_csky};
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++)
        if (all[i]->elf_machine == machine && all[i]->word_bytes == word_bytes)
            return all[i];
    return NULL;
}
