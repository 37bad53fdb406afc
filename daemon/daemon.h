// The main thread: it joins the parts, and knows the order of starting, reloading and stopping.
// Once recording has begun it never blocks. The log and the messages to systemd have threads of
// their own, and all that touches a path is a background job.
#pragma once

#include "daemon/config/reloader.h"
#include "daemon/control/control.h"
#include "daemon/rules/rules.h"
#include "daemon/snapshots/checkpoints.h"
#include "daemon/snapshots/hooks.h"
#include "daemon/snapshots/recovery.h"
#include "daemon/snapshots/snapshots.h"
#include "daemon/systemd.h"

// The main thread's.
struct daemon {
    struct config *config; // A reload overwrites it in place, so the parts can point into it.
    uint64_t started_ns;
    sd_event *loop;
    struct mailbox mailbox;
    struct background background;
    struct systemd systemd;
    struct reloader reloader;
    struct recorder *recorder;
    struct control *control;
    struct snapshots snapshots;
    struct checkpoints checkpoints;
    struct recovery recovery;
    struct hooks hooks;
    struct rule_sink rule_sink;
    struct rules *rules;
    bool is_stopping;
};

// Call it before any thread starts, so that only the event loop gets these signals.
void daemon_block_signals(void);

// Records until it is told to stop. SOURCES must last until the process ends.
int daemon_run(const struct config_sources *sources, const char *socket_path, struct error *error);
