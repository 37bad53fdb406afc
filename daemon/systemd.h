// What profd gets from its service manager and tells it. Without one, all of this does nothing.
#pragma once

#include "daemon/recorder/recorder.h"

#include <systemd/sd-event.h>

struct manager {
    int control_fd; // The listening socket, or -1. For the caller to take.
    struct recorder_store store;
    ino_t store_inode;

    struct recorder *recorder;
    sd_event_source *watchdog;
    uint64_t watchdog_us;
    bool is_starving;
};

// Takes the inherited descriptors. Call it before any thread starts.
void manager_open(struct manager *manager);
// Hands over the history for safe keeping, and starts to feed the watchdog.
int manager_attach(struct manager *manager, sd_event *loop, struct recorder *recorder);
void manager_release(struct manager *manager);

void manager_say_ready(void);
void manager_say_reloading(void);
void manager_say_stopping(void);
// The line that `systemctl status` shows.
void manager_set_status(const char *format, ...) PRINTF(1, 2);
