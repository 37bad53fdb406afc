// What each of this architecture's system calls says of a wait in it.
#pragma once

#include "daemon/sources/waits/bpf/shared.h"

// An enum wait_kind for each number.
extern const uint8_t syscall_kinds[PROBE_SYSCALLS];
