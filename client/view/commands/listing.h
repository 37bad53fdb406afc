// One sample as text or as a line of JSON. The text is laid out like `perf script`'s, which
// speedscope and flame graph tools read. What repeats is rendered once, in the slice's memos.
#pragma once

#include "client/view/cli/options.h"
#include "client/view/symbols/debug_files.h"

struct listing {
    const struct options *options;
    struct query *query;
    struct debug_files *debug;
};

// Appends the sample to OUT.
void listing_put(const struct listing *listing, struct slice *slice,
                 const struct chunk_sample *sample, struct buffer *out);
