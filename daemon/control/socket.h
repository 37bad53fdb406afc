// Makes the control socket, where systemd has not. For the main thread, as the daemon starts.
#pragma once

#include "core/base/error.h"

// A listening socket of mode 0660 and group profd, or -errno.
int socket_listen(const char *path, struct error *error);
