// The daemon's end of the resolver: starts it, trades messages with it, and replaces it when it
// dies, hangs or talks nonsense.
#pragma once

#include "core/base/buffer.h"
#include "core/base/cursor.h"
#include "daemon/resolver/protocol.h"

#include <stdatomic.h>

#define LINK_MAX_CORPSES 16

struct link {
    int arena_fd; // Borrowed.
    const atomic_uint_fast64_t *deadline_ns;
    pid_t pid; // 0 if there is no resolver.
    int socket_fd;
    struct progress *progress;
    uint64_t next_start_ns;
    atomic_uint_fast64_t failures;
    pid_t corpses[LINK_MAX_CORPSES]; // Killed, and perhaps still stuck in the kernel.
};

struct link_answer {
    int fds[IO_MAX_FDS];
    size_t fd_count;
    bool is_borrowed; // Otherwise the link closes the descriptors.
    struct file_stamp stamp;
};

struct link_handler {
    // Returns false for a question that makes no sense.
    bool (*answer)(void *context, enum message_type type, struct cursor question,
                   struct link_answer *answer);
    void (*close)(void *context, int fd);
    void *context;
};

// Does nothing if the resolver is running. -EAGAIN if the last one failed for no reason just now.
int link_start(struct link *link);

// Sends a batch and answers questions until the results come. After an error, call link_fail.
// -ETIME if a snapshot could wait no longer.
int link_exchange(struct link *link, const struct buffer *batch, const struct link_handler *handler,
                  struct buffer *results);

// Ends the resolver. With IS_EXPLAINED, the cause is dealt with, and the next may start at once.
void link_fail(struct link *link, bool is_explained);
void link_release(struct link *link);
