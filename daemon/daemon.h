// What the main thread's parts share.
#pragma once

#include "daemon/chore.h"
#include "daemon/config.h"
#include "daemon/control.h"
#include "daemon/manager.h"
#include "daemon/snapshots.h"

struct daemon {
    const struct config_sources *sources;
    struct config *config;
    sd_event *loop;
    struct mailbox mailbox;
    struct manager manager;
    struct chores chores;
    struct recorder *recorder;
    struct control *control;
    struct snapshots snapshots;
    bool is_stopping;
};

// Records until it is told to stop.
int daemon_run(const struct config_sources *sources, const char *socket_path, struct error *error);

// After an error, the old configuration stays.
int daemon_reload(struct daemon *daemon, struct error *error);

// In methods.c: the control_handler. CONTEXT is the daemon.
void methods_dispatch(void *context, struct call *call, const char *method,
                      json_object *parameters);
