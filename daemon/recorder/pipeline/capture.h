// A capture: the history at one moment, ready to become a snapshot. It goes from the main thread to
// harvest, which drains the rings, then to the pipeline, which fills it in, and back.
#pragma once

#include "core/base/json.h"
#include "core/history/history.h"
#include "daemon/base/mailbox.h"

struct harvest;

struct capture {
    struct task task;
    void (*done)(struct task *task); // Runs on the main thread.
    uint64_t since_ns;               // Leave out what is older.

    const struct harvest *peeked; // Set by recorder_peek.
    uint64_t pause_ns;
    uint64_t end_ns;

    int status;
    struct buffer chunks;
    json_object *header; // All but the reasons and what snapshot_put_header adds.
};

void capture_fill(struct capture *capture, const struct harvest *harvest,
                  const struct history *history);
void capture_release(struct capture *capture);
