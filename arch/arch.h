// What profd knows of a processor: one constant table each. All of them build on every host.
//
// To port: copy a table, fill it in from the psABI and the kernel's asm/perf_regs.h, asm/ptrace.h
// and asm/sigcontext.h, list it in arch.c and meson.build, and add a case to
// tests/e2e/stacks/test_unwinder.py.
#pragma once

#include "arch/saved_registers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARCH_REGISTERS 32 // DWARF numbers that unwinding follows.
#define ARCH_MAX_SLOTS 40
#define ARCH_BIT(number) (UINT64_C(1) << (number))
#define ARCH_BITS(first, last) (ARCH_BIT((last) + 1) - ARCH_BIT(first))

// In a list of saved registers: the program counter.
enum {
    ARCH_PC = -1
};

// Words in memory, each the value of the DWARF register listed.
struct arch_slots {
    uint8_t count;
    int8_t registers[ARCH_MAX_SLOTS];
};

struct arch_code {
    uint8_t size; // 0 if there is no such sequence.
    uint8_t bytes[15];
};

struct arch {
    const char *name;
    uint16_t elf_machine;
    uint8_t word_bytes;

    // The registers to ask perf for, and what a sample then holds.
    uint64_t perf_mask;
    struct arch_slots perf_slots;
    const struct arch *compat; // For 32-bit tasks, which are sampled with the same mask.

    struct arch_saved_registers saved; // Without these, waits are off.

    uint8_t sp;
    uint8_t fp;
    uint8_t ra;
    uint64_t callee_saved;
    uint64_t code_mask; // Clears pointer-authentication bits from a return address.
    bool call_pushes_ra;

    // The frame record: where the caller's fp and the return address lie, from fp.
    int8_t record_fp_offset;
    int8_t record_ra_offset;
    // Whether it may lie anywhere in its frame. If not, the caller's sp is just past it.
    bool record_floats;
    // The code that points fp at the record, in each of its encodings.
    struct arch_code set_fp[2];

    // Roots that no table marks: how musl's `clone` calls a new thread's function, and where a
    // function started by glibc's `makecontext` returns to.
    struct arch_code thread_call;
    struct arch_code context_return;

    // The signal trampoline, for when it has no unwind table, and the registers that it restores.
    struct arch_code sigreturn;
    uint16_t sigcontext_offset; // From sp.
    struct arch_slots sigcontext;

    // Lazy-binding stubs: a header, and then one for each relocation, in order.
    uint8_t plt_header_bytes;
    uint8_t plt_entry_bytes;
};

extern const struct arch arch_x86_64, arch_i386, arch_aarch64, arch_riscv64, arch_csky;

const struct arch *arch_host(void);
// NULL if there is no table.
const struct arch *arch_for_elf(unsigned machine, unsigned word_bytes);
