// Gets the resolver the files that it asks for. It can have only what a request's own process has
// mapped, and that process's debug files and JIT map. For the pipeline's thread: whatever can block
// is done by the opener.
#pragma once

#include "daemon/recorder/tracking/processes.h"
#include "daemon/recorder/tracking/tracking.h"
#include "daemon/resolver/client/client.h"

// Whom a request is about.
struct subject {
    struct process *process;
    struct space *space; // These three are for a sample.
    uint32_t tid;
    uint64_t time_ns;
};

struct broker {
    struct tracking *tracking;
    struct processes *processes;
    // Of the last answer: whether its descriptors are still someone else's, and if they are ours,
    // what closing them can hang on.
    bool is_borrowed;
    struct resource resource;
};

// Returns false for a question that makes no sense.
bool broker_answer(struct broker *broker, const struct subject *subject,
                   const struct question *question, struct answer *answer);
void broker_release_answer(struct broker *broker, const struct answer *answer);

// The file mapped at that address, or NULL.
struct file *subject_file_at(const struct subject *subject, uint64_t address);
