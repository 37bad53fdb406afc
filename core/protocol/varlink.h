// Varlink on a Unix socket: each message is a JSON object and a NUL.
#pragma once

#include "core/base/buffer.h"
#include "core/base/json.h"

#include <sys/un.h>

#define VARLINK_INTERFACE "io.profd"
#define VARLINK_HELD_BACK VARLINK_INTERFACE ".HeldBack"
#define VARLINK_MAX_AFTER_NS (3600 * NS_PER_SEC)
#define VARLINK_DEFAULT_SOCKET "/run/profd/control"
#define VARLINK_MAX_REQUEST_BYTES (64 * KIB)

// -ENAMETOOLONG if it does not fit.
int varlink_address(const char *path, struct sockaddr_un *address);

// Takes the first message off INPUT. -EAGAIN if it is not whole yet, -EMSGSIZE if it is longer than
// LIMIT_BYTES, or -EBADMSG.
int varlink_take(struct buffer *input, size_t limit_bytes, json_object **message);

// Appends {KEY: NAME, "parameters": PARAMETERS}: a call if KEY is "method", an error if it is
// "error", and a reply if it is NULL. Takes PARAMETERS. NULL for them sets output->failed.
void varlink_put(struct buffer *output, const char *key, const char *name, json_object *parameters);
