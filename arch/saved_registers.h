// Where the kernel keeps a task's user registers while the task is in the kernel: positions, in
// words, in its struct pt_regs. BPF programs include this file too.
#pragma once

#include <stdint.h>

#define ARCH_MAX_SAVED_WORDS 33

struct arch_saved_registers {
    uint8_t words; // How many hold what perf would sample. 0 if the layout is not filled in.
    uint8_t pc;
    uint8_t sp;
    uint8_t syscall;      // The number of the system call. It may lie past `words`.
    uint8_t arguments[4]; // Its first ones.
    // In a 32-bit task, the word `mode` equals compat_mode, unless that is 0.
    uint8_t mode;
    uint8_t compat_mode;
    // The word for each of perf's slots, if that is not the slot's own number.
    uint8_t has_own_order;
    uint8_t word_of_slot[ARCH_MAX_SAVED_WORDS];
};
