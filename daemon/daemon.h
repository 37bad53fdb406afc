// What the main thread's parts share.
#pragma once

#include "core/protocol/varlink.h"
#include "daemon/base/timer.h"
#include "daemon/rules/rules.h"
#include "daemon/snapshots/checkpoints.h"
#include "daemon/snapshots/hooks.h"
#include "daemon/snapshots/snapshots.h"
#include "daemon/systemd.h"

struct daemon {
    const struct config_sources *sources;
    struct config *config;
    uint64_t started_ns;
    sd_event *loop;
    struct mailbox mailbox;
    struct manager manager;
    struct chores chores;
    struct chores errands; // For clients, who must not use up the others.
    struct recorder *recorder;
    struct control *control;
    struct snapshots snapshots;
    struct checkpoints checkpoints;
    struct hooks hooks;
    struct rules *rules;
    bool is_stopping;
};

// Records until it is told to stop.
int daemon_run(const struct config_sources *sources, const char *socket_path, struct error *error);

// After an error, the old configuration stays.
int daemon_reload(struct daemon *daemon, struct error *error);

// In methods.c: the control_handler. CONTEXT is the daemon.
void methods_dispatch(void *context, struct call *call, const char *method,
                      json_object *parameters);

// In status.c.
json_object *status_describe(const struct daemon *daemon);
