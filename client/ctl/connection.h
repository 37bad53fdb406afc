// Varlink calls to a daemon: at its socket, or through ssh and `profctl bridge` on its host.
#pragma once

#include "core/base/error.h"
#include "core/protocol/varlink.h"

struct connection {
    int fd;
    pid_t ssh;
    int ssh_errors_fd;
    uint64_t timeout_ns; // For each call, from its last sign of life.
    struct buffer input;
};

#define CONNECTION_NONE ((struct connection){.fd = -1, .ssh_errors_fd = -1})

struct reply {
    json_object *message;
    json_object *parameters; // Part of the message.
    struct buffer file;      // The snapshot that came along, if any.
};

// With PATH NULL, the default.
int connection_open(struct connection *connection, const char *path, uint64_t timeout_ns,
                    struct error *error);
// HOST is [USER@]NAME[:PORT]. With MAY_ASK, ssh can ask for a password.
int connection_open_remote(struct connection *connection, const char *host, const char *path,
                           bool may_ask, uint64_t timeout_ns, struct error *error);
void connection_release(struct connection *connection);

// Sends one message and takes the reply, which may be an error of the daemon's.
int connection_exchange(struct connection *connection, json_object *request, struct reply *reply,
                        struct error *error);
// PARAMETERS is borrowed. The daemon's errors come back as -EREMOTE, with REPLY filled in.
int connection_call(struct connection *connection, const char *method, json_object *parameters,
                    struct reply *reply, struct error *error);
void reply_release(struct reply *reply);

// In bridge.c. Serves calls from standard input. A passed file follows its reply, whose member
// "file_bytes" announces it.
int bridge_run(const char *path, struct error *error);
