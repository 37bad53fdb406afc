// Writes one feed's resolved samples into a stream of the history. This is where addresses end:
// nothing that is stored depends on where code was loaded.
//
// What a sample adds to its chunk, beyond the few bytes of an ordinary one, is charged to its
// tenant. One that has no room keeps its samples, but without their user stacks. The pipeline's.
#pragma once

#include "core/history/history.h"
#include "core/symbols/kernel.h"
#include "daemon/recorder/harvest/feed.h"
#include "daemon/recorder/pipeline/labels.h"

#define KERNEL_FRAME_SLOTS 4096

// What a source can say of a sample. The first two are as in struct chunk_sample.
struct sample_details {
    uint64_t value;
    uint32_t flags;
    uint32_t peer_pid; // 0 if there is no peer.
    uint32_t peer_tid;
    uint16_t hidden_kernel_frames; // The innermost.
};

struct user_stack {
    const struct chunk *frames; // Holds the frames that `rows` refers to.
    uint64_t edition;           // Equal while those rows keep their meaning. 0: they may not.
    const uint32_t *rows;       // Innermost first.
    uint32_t count;
    enum truncation truncation;
};

struct resolved_sample {
    const struct queued_sample *sample;
    struct sample_details details;
    struct label *label;
    struct label *peer;    // Or NULL.
    struct tenant *tenant; // Or NULL.
    struct user_stack stack;
};

// What all writers share.
struct writer_context {
    const struct arena *arena;
    struct kernel *kernel;
    uint64_t modules_checked_ns;
    uint64_t reloaded_ns;
    struct {
        uint64_t address;
        uint64_t chunk_serial;
        uint32_t chunk_row;
    } kernel_frames[KERNEL_FRAME_SLOTS];
};

struct chunk_writer {
    struct writer_context *context;
    const struct feed *feed;
    struct history *history;
    struct history_stream *stream; // NULL if there was no memory for it.
    uint64_t unstored; // Samples that memory failed for. The owner counts and clears it.

    // The row in the open chunk of each of the resolver's frames and modules, or 0.
    uint64_t chunk_serial;
    uint64_t edition;
    struct table frame_rows;
    struct table module_rows;
    size_t grace_bytes;   // Of names that tenants without room have added to this chunk.
    struct table refunds; // In an annex, which takes nothing from the history for long.
};

void chunk_writer_open(struct chunk_writer *writer, struct writer_context *context,
                       const struct feed *feed, struct history *history);
// Tries again to get the stream.
void chunk_writer_attach(struct chunk_writer *writer);
// Ends its use of the stream, and releases it.
void chunk_writer_close(struct chunk_writer *writer);
// For when the history is about to go too.
void chunk_writer_release(struct chunk_writer *writer);

// Whether a user stack of that tenant's would be stored now.
bool chunk_writer_has_room(const struct tenant *tenant);

void chunk_writer_store(struct chunk_writer *writer, struct resolved_sample resolved);
