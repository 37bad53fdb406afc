// Samples on their way through the resolver and into the history. Each holds the address space of
// its moment, which does not change its meaning until the batch is flushed.
#pragma once

#include "daemon/recorder/harvest/feed.h"
#include "daemon/recorder/tracking/replay.h"
#include "daemon/resolver/client/connection.h"

#define KERNEL_FRAME_SLOTS 4096

struct batch_entry {
    const struct queued_sample *sample; // NULL for a request for late names.
    struct process *process;            // Both are NULL if the resolver is not needed.
    struct space *space;
    uint32_t thread_row;
    uint32_t first_frame; // In batch->frames, innermost first.
    uint32_t frame_count;
    enum truncation truncation;
    uint64_t value; // These three are as in struct chunk_sample.
    uint32_t flags;
    uint32_t peer_row;
    uint16_t hidden_kernel_frames; // The innermost.
};

struct user_frame {
    enum module_kind kind;
    struct file *file;
    uint64_t offset;
    const char *name;
};

// Where a frame that the resolver has defined was stored.
struct definition {
    uint32_t chunk_serial; // The low half.
    uint32_t chunk_row;
};

struct kernel_frame {
    uint64_t address;
    uint64_t chunk_serial;
    uint32_t chunk_row;
};

struct batch {
    struct replay *replay;
    struct arena *arena;
    struct link link;
    struct table entries;
    struct table asked; // uint32_t: the entry of each sample number that the resolver sees.
    struct table definitions;
    struct table frames; // uint32_t: frames' rows in their chunks.
    struct buffer commands;
    struct buffer results;
    uint64_t modules_checked_ns;
    struct kernel_frame kernel_frames[KERNEL_FRAME_SLOTS];
};

void batch_init(struct batch *batch, struct replay *replay, struct arena *arena);
void batch_release(struct batch *batch);

// The replay must stand at the sample's time.
void batch_add(struct batch *batch, const struct queued_sample *sample);
void batch_flush(struct batch *batch);

// Stores the names that JIT maps have gained: of the processes that have ended, or of all.
void batch_fetch_late_names(struct batch *batch, bool of_all);

static inline const uint64_t *batch_words(const struct batch *batch, uint64_t offset) {
    return (const void *)(batch->arena->data + offset);
}

// The entry for a sample number from the resolver, or NULL.
static inline struct batch_entry *batch_asked_entry(const struct batch *batch, uint64_t number) {
    if (number >= batch->asked.count)
        return NULL;
    return table_row(&batch->entries, ((uint32_t *)batch->asked.rows)[number]);
}

// In batch_answer.c.
struct link_handler batch_handler(struct batch *batch);

// In batch_results.c: checks the resolver's results, or makes do without them.
int batch_parse_results(struct batch *batch);
void batch_do_without_results(struct batch *batch);

// In batch_store.c.
int batch_store_thread(const struct queued_sample *sample, struct thread *thread);
int batch_store_user_frame(const struct queued_sample *sample, struct user_frame frame);
void batch_store(struct batch *batch, const struct batch_entry *entry);
