// The resolver's end of the conversation. It has nobody to report to but the daemon, which
// replaces it, so any failure here ends the process. The resolver has one thread.
#pragma once

#include "core/base/buffer.h"
#include "core/base/io.h"
#include "daemon/resolver/protocol.h"

struct channel {
    struct progress *progress;
    uint64_t request; // The number of the one being worked on.
};

// Ends the process if R is negative. Otherwise returns it.
static inline int channel_must(int r) {
    if (r < 0)
        _exit(EXIT_FAILURE);
    return r;
}

void channel_send(enum message_type type, const struct buffer *body);
// Returns how many descriptors came with it.
size_t channel_receive(struct buffer *body, int fds[IO_MAX_FDS]);

// For MESSAGE_FILE and MESSAGE_JIT_MAP. Returns a descriptor or -1.
int channel_ask_file(const struct channel *channel, enum message_type type, uint64_t address,
                     struct file_stamp *stamp);
size_t channel_ask_debug_files(const struct channel *channel, uint64_t address,
                               const char *build_id, const char *link, int fds[IO_MAX_FDS]);
