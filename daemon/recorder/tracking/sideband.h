// The side-band: a forward ring on each CPU, with the kernel's records of mappings, names, forks,
// exits and kernel code. The rings are never paused. Any thread may call these functions.
#pragma once

#include "core/base/error.h"
#include "daemon/recorder/tracking/tracking.h"

struct sideband;

// TRACKING need not be ready until a CPU is opened. NULL if memory runs out.
struct sideband *sideband_new(struct tracking *tracking, int cpu_limit);
// After the opener has stopped.
void sideband_free(struct sideband *sideband);

int sideband_open_cpu(struct sideband *sideband, int cpu, struct error *error);
void sideband_close_cpu(struct sideband *sideband, int cpu);
bool sideband_is_alive(struct sideband *sideband, int cpu);

// Queues the changes that the rings hold. It is the opener's `poll`, with the side-band as CONTEXT.
void sideband_read(void *context);
