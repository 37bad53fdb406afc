// Follows CPUs that come and go, for anything that has a perf event on each. An event dies silently
// with its CPU, and stays dead when that is back. For one thread's use.
#pragma once

#include "core/base/error.h"

struct hotplug_operations {
    // -ENODEV if the CPU is offline. After any error, nothing of that CPU's may be left open.
    int (*open)(void *context, int cpu, struct error *error);
    bool (*is_alive)(void *context, int cpu);
    void (*close)(void *context, int cpu);
};

struct hotplug {
    const struct hotplug_operations *operations;
    void *context;
    int cpu_limit; // One past the highest CPU that there can be.
    bool *is_open;
};

// Opens nothing yet.
int hotplug_init(struct hotplug *hotplug, const struct hotplug_operations *operations,
                 void *context, struct error *error);
// Closes nothing.
void hotplug_release(struct hotplug *hotplug);

// Closes the CPUs that have been offline, and opens those that are online. An error on one CPU is
// returned, but does not stop the others.
int hotplug_check(struct hotplug *hotplug, struct error *error);

// Has the next check open the CPU anew.
void hotplug_close(struct hotplug *hotplug, int cpu);
