// A round: what one pass over the rings found. Harvest fills it, and then it is the pipeline's.
#pragma once

#include "daemon/base/mailbox.h"
#include "daemon/recorder/harvest/queued_sample.h"
#include "daemon/recorder/source.h"

#define LOSS_ANY_CPU UINT32_MAX

struct queued_loss {
    const struct feed *feed;
    const char *cause;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t count;
    uint32_t cpu;
};

struct round {
    struct task task;
    void *receiver; // For whoever has posted the task.
    struct arena *arena;
    const struct source_list *sources;
    struct feed_set *feeds;
    uint64_t horizon_ns;      // Every sample from before this is in this round or an earlier one.
    uint64_t next_due_ns;     // A source may lower it, to have the next round by then.
    struct table samples;     // struct queued_sample
    struct table losses;      // struct queued_loss
    struct table full_blocks; // int. No later round uses them.
    void *parts[SOURCES_MAX]; // What each source hands to the pipeline. Owned.
    bool wants_all_losses;    // Even those that would wait to be merged with later ones.

    struct capture *capture; // To be completed once the round is stored, or NULL.
    uint64_t pause_ns;       // For that: the longest that a ring was paused,
    uint64_t drained_ns;     // and when the last was resumed.
};

struct round *round_new(struct arena *arena, const struct source_list *sources);
// Gives back its blocks, and its share of each feed's quota.
void round_free(struct round *round);
DEFINE_CLEANUP(struct round, round_free)

// Copies the sample. NULL if its feed has used up its quota.
struct queued_sample *round_add(struct round *round, struct arena_writer *writer, struct feed *feed,
                                const struct record_sample *record);
void round_drop_last(struct round *round);

// By time.
void round_sort(struct round *round);

static inline struct queued_sample *round_samples(const struct round *round) {
    return round->samples.rows;
}
