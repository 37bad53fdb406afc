// Runs a command on each host, or on this one. Hosts are connected first and then asked together.
#pragma once

#include "client/ctl/connection.h"
#include "client/ctl/options.h"

struct outcome {
    const char *host; // NULL for this one.
    int status;
    struct error error;
    struct reply reply;
};

// OUTCOMES is zeroed, and has room for every host, and for one at least.
void fleet_run(const struct options *options, struct outcome *outcomes);
