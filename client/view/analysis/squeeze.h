// A timeline with its unrecorded bins cut out and the rest moved together. The search for bursts
// runs on that, and so never sees a gap as a quiet time.
#pragma once

#include "client/view/analysis/bursts.h"
#include "client/view/query/coverage.h"

struct squeeze {
    struct span window;
    struct table cuts;  // In order.
    uint32_t cut_bins;  // In all of them.
    struct table cells; // Of the last series.
};

struct squeeze squeeze_make(struct span window);
void squeeze_release(struct squeeze *squeeze);
// Cuts out the bins that are mostly in SPAN. Spans must come in time order.
void squeeze_cut(struct squeeze *squeeze, struct span span);

// SERIES without the cut bins and their samples. It is valid until the next call.
struct series squeeze_series(struct squeeze *squeeze, struct series series);
// The time from the first bin to the last of a burst that was found in such a series.
struct span squeeze_span(const struct squeeze *squeeze, const struct burst *burst);
