// The control socket: connections, framing and limits. Who may connect is up to the socket's mode.
// All of it runs on the main thread, and no client can make that wait.
#pragma once

#include "core/base/error.h"
#include "core/base/json.h"

#include <systemd/sd-event.h>

// Varlink's own, which has the errors for calls that are wrong.
#define SERVICE_INTERFACE "org.varlink.service"

struct control;
// One request. It stays valid until it is answered, even if the client has gone.
struct call;

// PARAMETERS is borrowed, and may be NULL. The handler must answer the call, now or later.
typedef void (*control_handler)(void *context, struct call *call, const char *method,
                                json_object *parameters);

// Serves LISTEN_FD, which it takes, or if that is -1 a new socket at PATH.
int control_new(sd_event *loop, int listen_fd, const char *path, control_handler handler,
                void *context, struct control **control, struct error *error);
// Every call must have been answered.
void control_free(struct control *control);

// Takes PARAMETERS. FD goes along with the reply unless it is -1, and is borrowed.
void call_reply(struct call *call, json_object *parameters, int fd);
// An error with one parameter.
void call_fail(struct call *call, const char *error_name, const char *key, const char *text);
// The error io.profd.Failed, with a message for a person.
void call_fail_with(struct call *call, const char *message);
