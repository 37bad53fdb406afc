// How far the stacks can be trusted: how many reach their root, and how many frames have names.
#pragma once

#include "client/view/query/slice.h"

// Stacks that ended for `cause` in a module, or with TRUNCATION_NONE, its frames without names.
struct shortfall {
    uint32_t module; // A string: its path.
    uint32_t cause;
    uint64_t count;
};

struct quality {
    uint64_t user_stacks;
    uint64_t truncated_stacks;
    uint64_t frames;
    uint64_t unnamed_frames;
    struct table shortfalls;
    struct strings strings;
};

struct quality quality_make(void);
void quality_release(struct quality *quality);
void quality_add(struct quality *quality, const struct slice *slice);
// Puts the largest shortfall first. Nothing may be added afterwards.
void quality_finish(struct quality *quality);

// 1 if there is nothing to fall short.
double quality_complete_share(const struct quality *quality);
double quality_named_share(const struct quality *quality);
// "99.2% complete, 97.0% of frames named".
struct units_text quality_describe(const struct quality *quality);
// Adds the shares, "truncations" and "unnamed_frames" to OBJECT.
void quality_to_json(const struct quality *quality, json_object **object);
