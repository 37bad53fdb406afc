// Reads what the resolver sends. This is the privilege boundary: the resolver has parsed strangers'
// files, so nothing that it says is trusted. A frame's module and offset come from the daemon's own
// mappings, and the resolver can't make the daemon hold more than the protocol's limits.
// For one thread's use.
#pragma once

#include "core/base/cursor.h"
#include "core/format/chunk.h"
#include "core/symbols/elf_file.h"
#include "daemon/resolver/protocol.h"

struct question {
    enum message_type type;
    uint32_t request; // One that has not been dealt with. For a file, it is a sample's.
    uint64_t address;
    struct build_id build_id; // These two are for MESSAGE_DEBUG.
    char link[NAME_MAX + 1];
};

// What the daemon itself knows of an address.
struct frame_origin {
    enum module_kind kind;
    const char *path; // These three are for MODULE_FILE.
    const char *build_id;
    uint64_t offset;
};

struct stack_reply {
    const uint32_t *frames; // Rows of replies->known, innermost first.
    uint32_t count;
    enum truncation truncation;
};

struct request_outcome {
    struct reading_time spent;
    bool was_refused;
};

// Requests are numbered from 0 in each batch, and dealt with in order.
struct reply_handler {
    // BUILD_ID is what the resolver read in the file there: hexadecimal digits, or none.
    struct frame_origin (*locate)(void *context, uint32_t request, uint64_t address,
                                  const char *build_id);
    void (*on_stack)(void *context, uint32_t request, const struct stack_reply *stack);
    void (*on_late_name)(void *context, uint32_t request, uint64_t id, const char *name);
    void (*on_done)(void *context, uint32_t request, struct request_outcome outcome);
    void *context;
};

struct replies {
    // The frames that have been defined. Only its strings, modules and frames are used.
    struct chunk *known;
    uint64_t edition; // Changes when their numbers do.
    size_t name_bytes;

    struct table requests; // bool: whether each is a sample's.
    uint32_t done;         // How many of them have been dealt with.
    bool has_stack;        // For the next one.
    struct table frames;
};

int replies_init(struct replies *replies);
void replies_release(struct replies *replies);
void replies_forget(struct replies *replies);

void replies_begin_batch(struct replies *replies);
int replies_expect(struct replies *replies, bool is_sample);

static inline bool replies_are_complete(const struct replies *replies) {
    return replies->done == replies->requests.count;
}

// Appends a frame to a chunk, and returns its row.
int replies_add_frame(struct chunk *chunk, struct frame_origin origin, const char *name);

// Both give -EPROTO for anything that a sound resolver would not send.
int replies_parse_question(const struct replies *replies, uint32_t type, struct cursor body,
                           struct question *question);
int replies_parse_results(struct replies *replies, struct cursor body,
                          const struct reply_handler *handler);
