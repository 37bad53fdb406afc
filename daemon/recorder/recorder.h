// The recorder as the main thread sees it. Nothing here waits for a file, a process or the
// resolver.
#pragma once

#include "daemon/config/config.h"
#include "daemon/recorder/pipeline/capture.h"
#include "daemon/sources/waits/watch.h"

struct recorder;

struct recorder_store {
    int fd;       // The history of an earlier run, which the recorder takes, or -1.
    bool is_kept; // Someone will keep the store through a crash, so open chunks go there too.
};

// Recording has begun when this returns. Captures come back through MAIN_MAILBOX.
int recorder_new(const struct recorder_config *config, struct recorder_store store,
                 struct mailbox *main_mailbox, struct recorder **recorder, struct error *error);
void recorder_free(struct recorder *recorder);

// Keeps the history. After an error, recording goes on as before.
int recorder_reconfigure(struct recorder *recorder, const struct recorder_config *config,
                         struct error *error);

// Set capture->done and capture->since_ns first. One at a time.
int recorder_capture(struct recorder *recorder, struct capture *capture);

// The same for what is already stored, in whole chunks. No ring is paused, and a capture may be
// under way.
void recorder_peek(struct recorder *recorder, struct capture *capture);

int recorder_add_notes(struct recorder *recorder, const struct history_note *notes, size_t count);

// Has ON_WAIT called on the main thread, once for each unusual wait and each of these lengths that
// it passes, even while it goes on. The lengths are copied, and replace the earlier ones.
int recorder_watch_waits(struct recorder *recorder, const uint64_t *lengths_ns, size_t count,
                         long_wait_handler *on_wait, void *context);

// The memfd that holds the history. Borrowed.
int recorder_store_fd(const struct recorder *recorder);

// How long ago the newest stored round was harvested. A second at most, when all is well.
uint64_t recorder_lag_ns(const struct recorder *recorder);

void recorder_describe(const struct recorder *recorder, json_object **status);
