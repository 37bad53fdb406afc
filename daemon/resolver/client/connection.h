// The resolver as a process: starts it, carries bytes to and from it, and notices when it has died
// or hung. Nothing here looks into a message. The pipeline's.
#pragma once

#include "core/base/buffer.h"
#include "daemon/resolver/protocol.h"

#include <stdatomic.h>

#define CONNECTION_MAX_UNREAPED 16

struct connection {
    int arena_fd; // Borrowed.
    // When a snapshot stops waiting for the resolver, or UINT64_MAX.
    const atomic_uint_fast64_t *deadline_ns;
    pid_t pid; // 0 if there is no resolver.
    int socket_fd;
    struct progress *progress;
    uint64_t starved_ns; // When it was last seen waiting for a CPU for long, or 0.
    uint64_t next_start_ns;
    pid_t unreaped[CONNECTION_MAX_UNREAPED]; // Killed, and perhaps still stuck in the kernel.
};

// Does nothing if the resolver is running. -EAGAIN if the last one failed for no reason just now.
int connection_start(struct connection *connection);

// After an error from either, call connection_end. -EPIPE if the resolver has died, -ETIMEDOUT if
// it has hung, and -ETIME if a snapshot could wait no longer.
int connection_send(struct connection *connection, enum message_type type, const void *body,
                    size_t size, const int *fds, size_t fd_count);
int connection_receive(struct connection *connection, uint32_t *type, struct buffer *body);

// With IS_EXPLAINED, the cause is dealt with, and the next resolver may start at once.
void connection_end(struct connection *connection, bool is_explained);
void connection_release(struct connection *connection);
