// Who ran over their share of one of the recorder's budgets, and so is recorded only in part.
#pragma once

#include "client/view/query/query.h"

// One tenant and one budget. The strings are those of the list, and are strangers' text.
struct overrun {
    uint32_t host;
    uint32_t budget;
    uint32_t uid; // Or CHUNK_UNKNOWN_UID.
    uint32_t cgroup;
    struct span span;
    int64_t count;
    uint32_t process; // The last that was refused.
};

struct overruns {
    struct table rows; // The most refusals first.
    struct strings strings;
};

// Those that the filter's time and hosts touch.
struct overruns overruns_read(struct query *query, const struct filter *filter);
void overruns_release(struct overruns *overruns);

// "make (uid 1000, /user.slice): history, refused 3 times", in OUT, which it replaces.
const char *overrun_describe(const struct overruns *overruns, const struct overrun *overrun,
                             struct buffer *out);
json_object *overruns_json(const struct overruns *overruns, const struct archive *archive);
