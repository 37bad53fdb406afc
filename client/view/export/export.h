// Writers for other tools' formats. Each writes to standard output.
#pragma once

#include "client/view/commands/commands.h"

void export_folded(struct request *request);
void export_pprof(struct request *request);
void export_perf(struct request *request);
void export_firefox(struct request *request);
void export_trace(struct request *request);

// Exits if the slice is of an untimed event.
void export_need_time(const struct slice *slice);

// A pid or tid that no other host's has. The kernel's are below 2^22.
static inline uint32_t export_id(uint32_t host, uint32_t id) {
    return (host << 22) + id;
}
