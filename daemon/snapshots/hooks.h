// OnSnapshot=: a program for each saved snapshot, one at a time and in order.
#pragma once

#include "daemon/config/config.h"
#include "daemon/snapshots/hook_exec.h"

#include <systemd/sd-event.h>

struct hooks {
    sd_event *loop;
    struct hook *queue; // The first is running.
    size_t count;
    pid_t pid;
    bool is_killed;
    sd_event_source *child;
    sd_event_source *timer;
    uint64_t failed;
};

// SIGCHLD must be blocked in every thread.
int hooks_start(struct hooks *hooks, sd_event *loop);
// Does nothing without OnSnapshot=. A failure is logged and counted.
void hooks_run(struct hooks *hooks, const struct snapshots_config *config, const char *path,
               const char *reason);
// Kills what is still running.
void hooks_release(struct hooks *hooks);
