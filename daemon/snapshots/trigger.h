// One wish for a snapshot.
#pragma once

#include "daemon/control/control.h"

#define TRIGGER_MAX_REASON_BYTES 1024

enum trigger_source {
    TRIGGER_REQUEST,
    TRIGGER_SIGNAL,
    TRIGGER_RULE,
    TRIGGER_CHECKPOINT,
};

struct trigger {
    enum trigger_source source;
    char reason[TRIGGER_MAX_REASON_BYTES + 1];
    uint64_t last_ns;  // How far back from the trigger. 0: the whole history.
    uint64_t after_ns; // How long to record on first.
    bool is_streamed;  // To the caller, and not to the folder.
    struct call *call; // To answer, or NULL.

    uint64_t time_ns;
    uint64_t wall_ns;
    struct trigger *prev, *next;
};

// Gives a snapshot's HEADER the reasons of a list of triggers.
void trigger_describe_all(const struct trigger *triggers, json_object **header);

// Answers and frees them all. With REPLY NULL, they fail with MESSAGE. FD is as for call_reply.
void trigger_answer_all(struct trigger **triggers, json_object *reply, int fd, const char *message);
