// What the daemon and its resolver say to each other. Both are the same executable.
//
// A message is a struct message_header and a body of varints, NUL-ended strings and, from the
// daemon only, whole structs. The daemon sends a batch of commands, some of which are requests.
// The resolver sends questions, each of which gets an answer, and results, until it has dealt with
// every request. It points to things by a request's number in the batch and an address in that
// request's process, so it has no way to name any other file.
#pragma once

#include "core/process/file_key.h"

#define RESOLVER_ARGUMENT "--resolver"
#define RESOLVER_MAX_REPLY_BYTES (2 * MIB)
// A frame is defined once, and then known by its number. Before these limits are passed, the
// resolver says RESULT_FORGET.
#define RESOLVER_MAX_FRAMES 65536
#define RESOLVER_MAX_NAME_BYTES (8 * MIB)

// The descriptors that the resolver starts with.
enum {
    RESOLVER_SOCKET_FD = 3,
    RESOLVER_ARENA_FD,
    RESOLVER_PROGRESS_FD,
    RESOLVER_END_FD
};

enum message_type {
    MESSAGE_BATCH,   // Commands.
    MESSAGE_ANSWER,  // Descriptors, and a struct file_stamp.
    MESSAGE_FILE,    // request, address
    MESSAGE_DEBUG,   // request, address, build id, base name
    MESSAGE_JIT_MAP, // request, 0
    MESSAGE_RESULTS, // Results, for the requests in their order.
};

struct message_header {
    uint32_t type;
    uint32_t size;
};

enum command {
    COMMAND_MAP,        // space, struct range
    COMMAND_DROP_SPACE, // space
    COMMAND_FORGET,     // As RESULT_FORGET.
    COMMAND_HURRY,      // whether to unwind at the daemon's priority
    COMMAND_SAMPLE,     // struct request, struct sample_command
    COMMAND_LATE_NAMES, // struct request, whether the process has ended
};

// Time spent on strangers' files: on reading one for the first time, and on reading it again.
struct reading_time {
    uint64_t first_ns;
    uint64_t again_ns;
};

struct request {
    uint64_t process; // Its serial.
    uint64_t tenant;
    // For all of that tenant's requests in the batch. The reading that passes it is finished.
    struct reading_time allowance;
};

struct sample_command {
    uint64_t space;
    uint64_t chain; // Offsets are into the arena.
    uint64_t registers;
    uint64_t stack;
    uint32_t chain_length;
    uint32_t register_count; // 0: only name the first address of the chain.
    uint32_t stack_bytes;
    uint32_t is_compat;
};

enum result {
    RESULT_FORGET, // Frames are numbered from 1 again.
    // The frames from the innermost, FRAME_END, and an enum truncation. A frame is FRAME_DEFINED
    // with an address, a late-name id, a name and a build id, or FRAME_KNOWN plus its number.
    RESULT_STACK,
    RESULT_LATE_NAME, // id, name
    RESULT_DONE,      // Ends a request: first_ns, again_ns, whether its allowance fell short.
};

enum {
    FRAME_END,
    FRAME_DEFINED,
    FRAME_KNOWN = FRAME_DEFINED
};

// Shared memory, so that the daemon knows whom to blame if the resolver dies or hangs, and the
// resolver learns in the middle of a batch that a snapshot is waiting.
struct progress {
    volatile uint64_t deadline_ns; // The daemon's to write. UINT64_MAX unless a snapshot waits.
    volatile uint64_t steps;
    volatile uint64_t request_plus_one; // 0 unless it is parsing a stranger's data.
    volatile uint64_t address;
};
