// What the daemon and its resolver say to each other. Both are the same executable.
//
// A message is a struct message_header and a body of varints and NUL-ended strings. The daemon
// sends MESSAGE_BATCH. The resolver asks any number of questions, each of which gets a
// MESSAGE_ANSWER, and ends with MESSAGE_RESULTS. It points to things by a sample's number in the
// batch and an address in that sample's process, so it has no way to name any other file.
#pragma once

#include "core/process/locate.h"

#define RESOLVER_ARGUMENT "--resolver"
#define RESOLVER_MAX_MESSAGE_BYTES (64 * MIB)

// The descriptors that the resolver starts with.
enum {
    RESOLVER_SOCKET_FD = 3,
    RESOLVER_ARENA_FD,
    RESOLVER_PROGRESS_FD,
    RESOLVER_END_FD
};

enum message_type {
    MESSAGE_BATCH,   // Commands.
    MESSAGE_ANSWER,  // Descriptors, and for a file its struct file_stamp.
    MESSAGE_FILE,    // sample, address
    MESSAGE_DEBUG,   // sample, address, build id, base name
    MESSAGE_JIT_MAP, // sample
    // For each COMMAND_SAMPLE: its frames from the innermost, a 0, and its enum truncation.
    // A frame is 1 and a definition, or 2 plus the number of an earlier one for the same chunk.
    // A definition is: address, late-name id, name, and the build id or "" if it was given before.
    // For each COMMAND_LATE_NAMES: pairs of id and name, and a 0.
    MESSAGE_RESULTS,
};

enum command {
    COMMAND_MAP,        // space, start, end, offset, owner
    COMMAND_DROP_SPACE, // space
    COMMAND_FORGET,     // Definitions are numbered from 0 again.
    COMMAND_SAMPLE,     // The members of struct sample_command.
    COMMAND_LATE_NAMES, // process, whether it has ended. It takes a sample number too.
};

// What is mapped: one of these, or a file.
enum {
    OWNER_UNKNOWN,
    OWNER_ANONYMOUS,
    OWNER_REMAPPED, // Anonymous memory over a file's code: a copy of it, and so not a JIT's.
    OWNER_FIRST_FILE,
};

enum {
    FRAME_END,
    FRAME_DEFINED,
    FRAME_FIRST_KNOWN
};

struct message_header {
    uint32_t type;
    uint32_t size;
};

struct sample_command {
    uint64_t space;
    uint64_t process;
    uint64_t chunk; // The serial of the chunk that it goes into.
    uint64_t is_compat;
    uint64_t chain; // Offsets are into the arena.
    uint64_t chain_length;
    uint64_t registers;
    uint64_t register_count; // 0: only name the first address of the chain.
    uint64_t stack;
    uint64_t stack_bytes;
};

struct file_stamp {
    uint64_t size;
    uint64_t modified_ns;
    uint64_t uid;
    struct file_key key;
};

static inline bool file_stamps_agree(struct file_stamp a, struct file_stamp b) {
    return a.size == b.size && a.modified_ns == b.modified_ns;
}

// Shared memory, so that the daemon knows whom to blame if the resolver dies or hangs.
struct progress {
    volatile uint64_t steps;
    volatile uint64_t sample_plus_one; // 0 unless it is parsing a stranger's data.
    volatile uint64_t address;
};
