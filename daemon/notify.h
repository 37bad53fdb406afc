// Messages to the service manager. sd_notify blocks when the manager does not read, so a thread of
// its own sends them, in order. A message replaces one of its kind that still waits. So few can
// wait, and a manager that wakes up still learns the present state.
#pragma once

#include "core/base/base.h"

// In the manager's descriptor store.
#define NOTIFY_HISTORY_NAME "history"

// Whether there is a manager. If not, the rest does nothing.
bool notify_is_heard(void);

int notify_start(void);
// Before the process ends. It gives up on a manager that does not read.
void notify_flush(void);

void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);
void notify_watchdog(void);
// The line that `systemctl status` shows.
void notify_status(const char *format, ...) PRINTF(1, 2);

// FD is borrowed.
void notify_keep_history(int fd);
void notify_forget_history(void);
