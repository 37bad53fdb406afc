// Tracepoints: their ids, and their fields as JSON with the addresses taken out.
#pragma once

#include "core/base/json.h"

struct tracepoint;

// A descriptor of tracefs, or -errno. If it is not mounted, the mount is this descriptor's alone.
int tracefs_open(void);

// NAME is "SYSTEM/NAME".
int tracepoint_read_id(int tracefs_fd, const char *name, uint64_t *id);
int tracepoint_load(int tracefs_fd, const char *name, struct tracepoint **tracepoint);
void tracepoint_free(struct tracepoint *tracepoint);

// The fields of one record. One that could hold an address or a register is null. NULL on -ENOMEM.
json_object *tracepoint_decode(const struct tracepoint *tracepoint, const uint8_t *raw,
                               size_t size);
