// The methods of io.profd.varlink, and Varlink's own. They run on the main thread, and leave all
// that can block to a background job.
#pragma once

#include "daemon/control/control.h"

// The control_handler. DAEMON is the struct daemon.
void methods_dispatch(void *daemon, struct call *call, const char *name, json_object *parameters);
