// One Varlink call to the daemon.
#pragma once

#include "core/base/error.h"
#include "core/base/json.h"

// Takes PARAMETERS. *REPLY gets the reply's parameters. With FD not NULL, *FD gets the descriptor
// that came with them, or -1. The daemon's own errors come back as -EREMOTE.
int connection_call(const char *socket_path, const char *method, json_object *parameters,
                    json_object **reply, int *fd, struct error *error);
