// Reads the configuration again in a background job, because its path can hang. One reload runs at
// a time. Requests that come meanwhile share the next, so each sees the files as they were after
// it was made.
#pragma once

#include "daemon/base/background.h"
#include "daemon/config/load.h"

// All are called on the main thread.
struct reloader_handlers {
    void (*begin)(void *context);
    // Puts CONFIG, which is borrowed, in force. After an error, the old one must stay.
    int (*apply)(void *context, const struct config *config, struct error *error);
    // Follows each `begin`. FAILURE is NULL after a success.
    void (*end)(void *context, const char *failure);
    void *context;
};

// FAILURE is NULL after a success.
typedef void reloader_answer(void *context, const char *failure);

// The main thread's. Set the first three members, and zero the rest.
struct reloader {
    struct background *background;
    const struct config_sources *sources;
    struct reloader_handlers handlers;

    struct reload_job *running;
    struct reload_job *next; // It gathers the requests that wait.
    bool is_stopped;
};

// ANSWER is called in any case, unless it is NULL.
void reloader_request(struct reloader *reloader, reloader_answer *answer, void *context);

// Fails the requests that are open, and all later ones.
void reloader_stop(struct reloader *reloader);
