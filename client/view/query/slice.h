// A decoded chunk as views see it: times are Unix time, late names and debug information are
// applied, and only the samples that pass the filter remain.
#pragma once

#include "client/view/query/archive.h"

#define UNKNOWN_NAME "[unknown]"
#define TRUNCATED_NAME "[truncated]"
#define KERNEL_SUFFIX "_[k]"

// What debug information says of a frame.
struct location {
    uint32_t file; // A string of the chunk.
    uint32_t line;
    bool inlined;
};

// A memo has a number for each row of a chunk's table, which starts as 0. With it a reader does
// its work once for each row, not once for each sample.
enum memo {
    MEMO_STRINGS = CHUNK_SAMPLES, // The lower numbers are those of enum chunk_table.
    MEMO_COUNT,
};

struct slice {
    struct chunk *chunk;
    const struct source *source;
    const char *host;
    struct span window;     // What both the filter and the files cover.
    struct table locations; // For each frame, or empty.
    struct table memos[MEMO_COUNT];
    struct strings texts; // For the reader's use, like the memos.
};

struct slice slice_make(void);
void slice_release(struct slice *slice);
// Sizes the memos for the chunk, and forgets what they held.
void slice_reset_memos(struct slice *slice);

static inline uint32_t *slice_memo(const struct slice *slice, int table) {
    return slice->memos[table].rows;
}

#define EACH_SAMPLE(sample, slice)                                                                 \
    EACH_ROW (struct chunk_sample, sample, &(slice)->chunk->tables[CHUNK_SAMPLES])

static inline const char *slice_string(const struct slice *slice, uint32_t string) {
    return chunk_string(slice->chunk, string);
}

static inline const struct chunk_thread *slice_thread(const struct slice *slice, uint32_t thread) {
    return &chunk_threads(slice->chunk)[thread];
}

static inline struct location slice_location(const struct slice *slice, uint32_t frame) {
    return frame < slice->locations.count ? *(struct location *)table_row(&slice->locations, frame)
                                          : (struct location){0};
}

// For a time of a chunk that is not yet a slice.
static inline int64_t chunk_unix_time(const struct chunk *chunk, uint64_t monotonic_ns) {
    return time_clamp((int64_t)(monotonic_ns + (uint64_t)chunk->stream.wall_offset_ns));
}

static inline struct span wait_span(const struct chunk_sample *wait) {
    int64_t end_ns = (int64_t)wait->time_ns;
    return (struct span){MAX(end_ns - duration_clamp(wait->value), 0), end_ns};
}

// What a sample stands for: CPU time, a count of events, or the part of a wait in the window.
static inline uint64_t slice_weight(const struct slice *slice, const struct chunk_sample *sample) {
    const struct chunk_stream *stream = &slice->chunk->stream;
    if (stream->kind == STREAM_WAITS)
        return span_ns(span_intersect(wait_span(sample), slice->window));
    return stream->period ?: sample->value ?: 1;
}

// A thread's process name, or its own where that is not known.
static inline uint32_t thread_process(const struct chunk_thread *thread) {
    return thread->process ?: thread->comm;
}

static inline const char *name_or_unknown(const char *name) {
    return *name ? name : UNKNOWN_NAME;
}

// Writes a stack's frames, innermost first, and returns how many there are.
uint32_t stack_frames(const struct chunk_stack *stacks, uint32_t stack,
                      uint32_t frames[CHUNK_MAX_DEPTH]);

// A frame in words. The strings are borrowed, and empty where not known.
struct frame_view {
    const char *name;
    const char *module;
    const char *file;
    uint64_t offset;
    uint32_t line;
    uint32_t kind;
    bool has_offset;
    bool inlined;
};

struct frame_view slice_frame(const struct slice *slice, uint32_t frame);
// Appends its name as folded stacks and JSON have it.
void frame_put_name(struct buffer *out, struct frame_view frame);
// The same for people: an unknown frame has its module and offset.
void frame_put_label(struct buffer *out, struct frame_view frame);

// What follows the last slash.
const char *path_base(const char *path);
const char *wait_state_name(uint32_t flags);
