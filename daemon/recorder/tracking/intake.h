// Turns side-band records into changes, as far as their tenant's budget goes, and fetches from
// /proc what a process may no longer be there to give at its first sample. A record that is left
// out costs only its own process: that is read from /proc again when it is sampled.
// One thread at a time may use it, and nothing here blocks.
#pragma once

#include "core/perf/record.h"
#include "daemon/recorder/tracking/tracking.h"

#define INTAKE_SLOTS 256

// What is remembered of a recent process.
struct intake_process {
    uint32_t pid;
    uint32_t records; // Since since_ns.
    uint64_t since_ns;
    bool has_jit_folder;
};

// The process whose record was left out last. A flood's further records cost next to nothing.
struct intake_flood {
    uint32_t type; // 0 if there is none.
    uint32_t pid;
    uint64_t count;
};

struct intake {
    struct tracking *tracking;
    struct intake_flood flood;
    struct intake_process processes[INTAKE_SLOTS];
};

void intake_record(struct intake *intake, uint32_t type, const struct record_other *record);

// Leaves the record out unparsed, and returns true, if it is like the last one that was left out.
bool intake_skips(struct intake *intake, struct perf_event_header header, const void *body);
// After each run of records.
void intake_finish(struct intake *intake);
