// What the BPF program and the daemon both know.
#pragma once

#include <stdint.h>

struct move_settings {
    uint32_t pid_namespace; // The inode number of the daemon's.
    uint32_t mremap_number;
    uint8_t syscall_word; // As in struct arch_saved_registers.
};

struct move_state {
    uint32_t has_moves; // The program sets these two, and the daemon clears them.
    uint32_t has_lost_moves;
};

struct move {
    uint64_t time_ns;
    uint64_t start;
    uint64_t end;
    uint64_t pid;
};
