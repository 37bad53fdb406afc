// Has the resolver deal with a list of requests: sends the spaces that they need, lets the broker
// answer, charges each tenant for its reading, and replaces a resolver that fails. The pipeline's.
#pragma once

#include "daemon/recorder/harvest/queued_sample.h"
#include "daemon/recorder/pipeline/broker.h"

// The subject's process and space must stay as they are until the request has been dealt with.
struct resolution_request {
    struct subject subject;
    const struct queued_sample *sample; // NULL to ask for the late names of the process.
    uint32_t tag;                       // The caller's.
};

struct resolution_listener {
    // Called once for each sample, in order. The stack's rows are those of FRAMES, and EDITION is
    // as in struct user_stack.
    void (*on_stack)(void *context, const struct resolution_request *request,
                     const struct stack_reply *stack, const struct chunk *frames, uint64_t edition);
    void (*on_late_name)(void *context, const struct resolution_request *request, uint64_t id,
                         const char *name);
    void *context;
};

struct resolution {
    struct resolver_client client;
    struct broker broker;
    struct space_copies copies;
    const struct arena *arena;
    struct chunk *fallback; // Holds the one frame of a sample that the resolver did not get to.

    // During resolution_run.
    const struct resolution_request *requests; // The current batch's.
    const struct resolution_listener *listener;
    uint32_t finished; // How many of those the listener has heard the last of.
};

int resolution_init(struct resolution *resolution, struct tracking *tracking,
                    struct processes *processes, const struct arena *arena);
// After the process table's spaces have gone.
void resolution_release(struct resolution *resolution);

void resolution_run(struct resolution *resolution, const struct resolution_request *requests,
                    size_t count, const struct resolution_listener *listener);
