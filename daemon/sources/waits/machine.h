// What waits need to know of this architecture: its saved registers and its system calls.
#pragma once

#include "arch/arch.h"
#include "daemon/sources/waits/bpf/shared.h"

// False if waits have not been ported to it.
bool machine_describe(struct probe_settings *settings);

struct machine_registers {
    uint64_t abi;
    uint64_t pc;
    uint64_t sp;
    uint64_t sampled[ARCH_MAX_SLOTS]; // As a perf sample would hold them.
};

struct machine_registers machine_convert(const uint64_t saved[PROBE_REGISTER_WORDS]);
