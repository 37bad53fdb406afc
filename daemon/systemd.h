// What profd gets from its service manager, and the watchdog. Without a manager, all of this does
// nothing. notify.h carries the messages.
#pragma once

#include "daemon/recorder/recorder.h"

#include <systemd/sd-event.h>

// The main thread's.
struct systemd {
    int control_fd;     // The listening socket, or -1. For the caller to take.
    int store_fd;       // The history of an earlier run. Likewise.
    bool is_store_kept; // systemd will keep a history for us.
    ino_t store_inode;  // Of the history that was handed to us, or 0.

    struct recorder *recorder;
    sd_event_source *watchdog;
    uint64_t watchdog_us;
    bool is_recorder_stalled;
};

// Takes the inherited descriptors. It changes the environment, so no other thread may read that.
void systemd_open(struct systemd *systemd);
// Hands over the history for safe keeping, and starts to feed the watchdog.
int systemd_attach(struct systemd *systemd, sd_event *loop, struct recorder *recorder);
void systemd_release(struct systemd *systemd);
