// One request for a snapshot, and lists of those that share one. The main thread owns all that
// have someone to answer.
#pragma once

#include "core/format/snapshot.h"
#include "daemon/snapshots/info.h"

#define TRIGGER_MAX_REASON_BYTES 1024
// What the triggers of one snapshot may take of its header. The rest is for the events and CPUs.
#define TRIGGER_HEADER_BUDGET_BYTES (SNAPSHOT_MAX_HEADER_BYTES / 2)

enum trigger_source {
    TRIGGER_REQUEST,
    TRIGGER_SIGNAL,
    TRIGGER_RULE,
    TRIGGER_CHECKPOINT,
};

// All of it is borrowed.
struct trigger_result {
    const char *failure;              // NULL after a success.
    const struct snapshot_info *info; // NULL after a failure.
    int fd;                           // The bytes of a streamed snapshot, or -1.
};

// Who waits for the result. With `answer` NULL, nobody does.
struct trigger_caller {
    void (*answer)(void *context, const struct trigger_result *result);
    void *context;
};

struct trigger {
    enum trigger_source source;
    char reason[TRIGGER_MAX_REASON_BYTES + 1];
    uint64_t time_ns;  // When it was made.
    uint64_t last_ns;  // How far back from then. 0: the whole history.
    uint64_t after_ns; // How long to record on first.
    bool is_streamed;  // To the caller, and not to the folder.
    struct trigger_caller caller;

    uint64_t wall_ns;
    struct trigger *prev, *next;
};

// The most that TRIGGER adds to a header.
size_t trigger_header_bytes(const struct trigger *trigger);

// Gives a snapshot's HEADER the reasons of a list of triggers: each of them in "reasons", and as
// many as fit on a long line in "reason".
void trigger_describe_all(const struct trigger *triggers, json_object **header);

void trigger_fail(const struct trigger *trigger, const char *failure);

// These two answer the whole list, and free it.
void trigger_succeed_all(struct trigger **triggers, const struct snapshot_info *info, int fd);
void trigger_fail_all(struct trigger **triggers, const char *failure);
