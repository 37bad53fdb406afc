// Finds what has ended without a record. The kernel does not report munmap, so every few seconds
// one mapping of each file that we hold open is looked up in /proc. If it is gone, the processes
// that are believed to have that file are scanned, which lets go of it.
//
// The same pass ends processes whose exit was lost, and frees idle processes' mappings where their
// tenant is short of memory. The pipeline's.
#pragma once

#include "daemon/recorder/tracking/replay.h"

struct audit {
    uint64_t number;
    uint64_t due_ns;
};

// For after each round. The replay must stand at TIME_NS.
void audit_run(struct audit *audit, struct replay *replay, uint64_t time_ns);
