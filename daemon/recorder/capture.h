// A capture: the history at one moment, ready to become a snapshot. The main thread hands it to the
// recorder, and must not touch it until it comes back through `done`.
#pragma once

#include "core/base/buffer.h"
#include "core/base/json.h"
#include "daemon/base/mailbox.h"

struct capture {
    struct task task;
    void *receiver;                  // For whoever has posted the task.
    void (*done)(struct task *task); // Runs on the main thread.
    uint64_t since_ns;               // Leave out what is older.

    int status;
    uint64_t end_ns;
    struct buffer chunks;
    json_object *header; // All but the reasons and what snapshot_put_header adds.
};

static inline void capture_release(struct capture *capture) {
    buffer_release(&capture->chunks);
    json_object_put(TAKE(capture->header));
}
