// The recent past: for each stream, sealed chunks and the open one that is being filled.
// It is bounded in age and in bytes. Over the byte limit the largest stream gives way, so a busy
// event can't evict a quiet one. Times are CLOCK_MONOTONIC. For one thread's use.
#pragma once

#include "core/format/chunk.h"
#include "core/history/store.h"

struct history_limits {
    uint64_t age_ns;
    uint64_t size_bytes;
};

struct history_block {
    int slot;
    uint32_t samples;
    bool is_first; // Of one run of the daemon.
    uint64_t start_ns;
    uint64_t end_ns;
    int64_t wall_offset_ns;
};

struct history_stream {
    struct chunk *open;  // Append samples here. Its row numbers hold while `serial` does.
    uint64_t serial;     // Never 0, and unique among all streams.
    uint64_t evicted_ns; // Up to when chunks have been dropped.
    unsigned users;
    uint64_t closed_ns; // When its last user closed it, or its last record was made.

    struct history_block *blocks; // Oldest first.
    size_t count;
    size_t capacity;
    uint64_t sealed_bytes;
    int journal_slot;
    struct chunk_position journaled;
    struct history_stream *next;
};

// Losses that there was no memory to make a note of.
struct history_unnoted {
    uint64_t start_ns;
    uint64_t end_ns;
    int64_t count;
};

struct history {
    struct store store;
    struct history_limits limits;
    struct history_stream *streams; // The first is the notes.
    bool journal;                   // Whether open chunks go to the store too.
    int64_t wall_offset_ns;
    uint64_t serials;
    struct history *parent; // Of an annex.
    struct history_unnoted unnoted;
};

struct history_note {
    enum note_kind kind;
    uint64_t time_ns;
    uint64_t duration_ns;
    int64_t value;
    uint32_t cpu_plus_one;
    const char *key; // Either may be NULL.
    const char *text;
};

// Goes on from the store in STORE_FD, which it takes, or starts afresh if that is -1.
int history_new(int store_fd, struct history_limits limits, int64_t wall_offset_ns,
                struct history **history);
// An annex: a history for records that belong to one snapshot alone. Its chunks' serials never
// equal the parent's.
int history_new_annex(struct history *parent, struct history **annex);
void history_free(struct history *history);
DEFINE_CLEANUP(struct history, history_free)

// The stream with DESCRIPTION's name, kind, period and timing, or NULL if memory runs out. It lives
// until each user has closed it and its last chunk has been evicted.
struct history_stream *history_open_stream(struct history *history,
                                           const struct chunk_stream *description);
void history_close_stream(struct history *history, struct history_stream *stream);

int history_add_note(struct history *history, struct history_note note);
// Tries again with those. Until it succeeds, an export would hide a loss, and so fails.
void history_note_late_losses(struct history *history);

// Seals the open chunk if it is full. Call it after each record.
void history_seal_if_full(struct history *history, struct history_stream *stream, uint64_t now_ns);
// Says that all up to NOW_NS has been added: seals, evicts and journals as needed.
void history_commit(struct history *history, uint64_t now_ns);
// Starts new chunks, for the time after a step of the wall clock.
void history_set_wall_offset(struct history *history, int64_t wall_offset_ns, uint64_t now_ns);

// From when the stream is complete, at NOW_NS, with the notes of its losses.
uint64_t history_start_ns(const struct history *history, const struct history_stream *stream,
                          uint64_t now_ns);
// What the wall clock was ahead by at that time.
int64_t history_wall_offset_at(const struct history *history, uint64_t time_ns);
uint64_t history_bytes(const struct history *history);
uint64_t history_samples(const struct history_stream *stream);

// Appends chunk blocks with all from SINCE_NS on, and all of ANNEX if that is not NULL, in file
// order. Consumes nothing. A chunk that can't be read or written becomes a loss.
int history_export(struct history *history, struct history *annex, uint64_t since_ns,
                   struct buffer *out);
