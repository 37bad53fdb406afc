// A chunk: a stretch of one stream's history, with every table that it needs. docs/format.md
// specifies the encoding.
//
// Rows refer to each other by number. Row 0 of strings, modules, frames, stacks and threads is
// all zeros and means "none". In a decoded chunk every reference is in range, and a stack's parent
// has a lower number than the stack. Rows need not be unique, and enums may hold unknown values.
#pragma once

#include "core/base/table.h"

#define CHUNK_MAX_DEPTH 8192
#define CHUNK_MAX_CPUS 8192
#define CHUNK_MAX_ROWS (1U << 20)
#define CHUNK_MAX_STRING_BYTES 4096 // Without the NUL.
#define CHUNK_UNKNOWN_UID UINT32_MAX

enum stream_kind {
    STREAM_NOTES = 0,    // No samples: losses, marks, vital signs and late names.
    STREAM_CPU = 1,      // cpu-clock or task-clock: each sample stands for `period` nanoseconds.
    STREAM_EVENT = 2,    // Any other perf event.
    STREAM_WAITS = 3,    // A sample is a wait that ended at time_ns and lasted `value` ns.
    STREAM_SWITCHES = 4, // A sample is a thread that came onto a CPU or left it.
};

enum module_kind {
    MODULE_NONE = 0,      // An address that no known mapping holds. No offset.
    MODULE_FILE = 1,      // Offsets are file offsets. The vDSO is one, with the path "[vdso]".
    MODULE_KERNEL = 2,    // Offsets count from the symbol. "[kernel]", "[bpf]" or "[MODULE]".
    MODULE_JIT = 3,       // Anonymous memory. A frame without a name has a late-name id as offset.
    MODULE_TRUNCATED = 4, // Holds the frame "[truncated]", whose offset is an enum truncation.
};

// Why a stack did not reach its root. The frame after "[truncated]" is where the walk stopped.
enum truncation {
    TRUNCATION_NONE = 0,
    TRUNCATION_STACK_COPY = 1,  // The caller lies beyond the copied stack memory.
    TRUNCATION_NO_TABLES = 2,   // The code has no unwind tables and no proven frame pointer.
    TRUNCATION_NO_FILE = 3,     // The module could not be opened or read.
    TRUNCATION_NO_MAPPING = 4,  // The address is in no known executable mapping.
    TRUNCATION_BAD_RULE = 5,    // The tables gave an impossible or unsupported rule.
    TRUNCATION_DEPTH = 6,       // Too many frames.
    TRUNCATION_OVERLOAD = 7,    // The recorder was behind, or its resolver failed.
    TRUNCATION_NOT_ASKED = 8,   // The event has call-graph=no.
    TRUNCATION_OVER_BUDGET = 9, // The process's tenant had used up its share of a budget.
};

enum note_kind {
    NOTE_LOSS = 1, // key: event, or "" for all; text: cause; value: records lost, 0 if unknown.
    NOTE_MARK = 2, // text: what a person or program wrote.
    NOTE_LATE_NAME = 3, // value: the offset of a nameless MODULE_JIT frame; text: its name.
    NOTE_VITAL = 4,     // key: the metric; value: its reading over the note's span.
    NOTE_CLOCK = 5,     // value: nanoseconds by which the wall clock jumped.
    // key: a budget; text: who ran over it, a JSON object of uid, cgroup and process; value: how
    // often they were refused in the span.
    NOTE_OVER_BUDGET = 6,
};

// Sample flags in STREAM_WAITS. The low two bits are the state.
enum {
    WAIT_SLEEPING = 0,
    WAIT_UNINTERRUPTIBLE = 1,
    WAIT_PREEMPTED = 2,
    WAIT_STATE_MASK = 3,
    WAIT_ONGOING = 4, // Still waiting at time_ns.
    WAIT_ROUTINE = 8, // Like this thread's earlier waits.
};

// Sample flags in STREAM_SWITCHES.
enum {
    SWITCH_OUT = 1,
    SWITCH_PREEMPTED = 2,
};

struct chunk_module {
    uint32_t kind;
    uint32_t path;
    uint32_t build_id; // A string of hexadecimal digits.
};

// A caller's offset is its return address minus one, so every offset is inside its instruction.
struct chunk_frame {
    uint64_t offset;
    uint32_t module;
    uint32_t name; // Demangled. 0 if unknown.
};

// A stack is its innermost frame on top of a shorter stack.
struct chunk_stack {
    uint32_t parent;
    uint32_t frame;
};

struct chunk_thread {
    uint32_t pid;
    uint32_t tid;
    uint32_t uid;
    uint32_t comm;
    uint32_t process; // The main thread's name.
    uint32_t executable;
    uint32_t cgroup;
    uint32_t unit;
    uint32_t container;
};

struct chunk_sample {
    // CLOCK_MONOTONIC. In an untimed stream it only bounds the sample, and must never be shown.
    uint64_t time_ns;
    uint64_t value; // The count of events that it stands for, where the stream's `period` is 0.
    uint32_t cpu;
    uint32_t thread;
    uint32_t stack;
    uint32_t fields; // A string: a tracepoint's fields as a JSON object.
    uint32_t peer;   // A thread: the one that ended a wait.
    uint32_t flags;
};

struct chunk_note {
    uint64_t time_ns; // CLOCK_MONOTONIC: the start of its span.
    uint64_t duration_ns;
    int64_t value;
    uint32_t kind;
    uint32_t cpu_plus_one; // 0: no CPU in particular.
    uint32_t key;
    uint32_t text;
};

struct chunk_stream {
    uint64_t id;            // Random. Equal in all chunks, of any file, that one stream produced.
    uint64_t first_sample;  // How many samples the stream produced before this chunk's first.
    int64_t wall_offset_ns; // Add to a time to get Unix time.
    uint64_t period;
    uint32_t kind;
    uint32_t untimed;
    char name[128];
};

enum chunk_table {
    CHUNK_MODULES,
    CHUNK_FRAMES,
    CHUNK_STACKS,
    CHUNK_THREADS,
    CHUNK_SAMPLES,
    CHUNK_NOTES,
    CHUNK_TABLES,
};

struct chunk {
    struct chunk_stream stream;
    struct strings strings;
    struct table tables[CHUNK_TABLES];
};

// How many rows each table had at some moment.
struct chunk_position {
    uint32_t strings;
    uint32_t rows[CHUNK_TABLES];
};

struct chunk *chunk_new(void);
void chunk_free(struct chunk *chunk);
DEFINE_CLEANUP(struct chunk, chunk_free)

// Empties the chunk and keeps its memory and `stream`.
void chunk_clear(struct chunk *chunk);
struct chunk_position chunk_position(const struct chunk *chunk);

// Whether it is time to seal it. That is far below the format's limits, so a full chunk has room
// for one more record of any size.
bool chunk_is_full(const struct chunk *chunk);
// Whether a reader would take its tables.
bool chunk_is_within_limits(const struct chunk *chunk);
// About how much it would take, compressed.
uint64_t chunk_estimate_bytes(const struct chunk *chunk);

// The first and last moment of its samples and notes. False if it has none.
bool chunk_span(const struct chunk *chunk, uint64_t *start_ns, uint64_t *end_ns);

// A string's number or -ENOMEM. Text past CHUNK_MAX_STRING_BYTES is cut.
int chunk_intern_string(struct chunk *chunk, const char *text);
// The number of a module, frame, stack or thread, or -ENOMEM.
int chunk_intern(struct chunk *chunk, enum chunk_table table, const void *row);

// Makes OUT a copy of the part of CHUNK from SINCE_NS on, without unused rows, and with its rows
// in the order that compresses best.
int chunk_compact(const struct chunk *chunk, uint64_t since_ns, struct chunk *out);

const char *chunk_truncation_name(uint64_t truncation);

static inline uint32_t chunk_count(const struct chunk *chunk, enum chunk_table table) {
    return chunk->tables[table].count;
}

static inline const char *chunk_string(const struct chunk *chunk, uint32_t id) {
    return strings_get(&chunk->strings, id);
}

static inline struct chunk_module *chunk_modules(const struct chunk *chunk) {
    return chunk->tables[CHUNK_MODULES].rows;
}

static inline struct chunk_frame *chunk_frames(const struct chunk *chunk) {
    return chunk->tables[CHUNK_FRAMES].rows;
}

static inline struct chunk_stack *chunk_stacks(const struct chunk *chunk) {
    return chunk->tables[CHUNK_STACKS].rows;
}

static inline struct chunk_thread *chunk_threads(const struct chunk *chunk) {
    return chunk->tables[CHUNK_THREADS].rows;
}

static inline struct chunk_sample *chunk_samples(const struct chunk *chunk) {
    return chunk->tables[CHUNK_SAMPLES].rows;
}

static inline struct chunk_note *chunk_notes(const struct chunk *chunk) {
    return chunk->tables[CHUNK_NOTES].rows;
}
