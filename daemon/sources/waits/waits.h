// Long waits. Those that have ended are the samples of a feed. Those that have not are listed at
// each snapshot. These functions are for the main thread, and SOURCE is this type's instance.
#pragma once

#include "daemon/recorder/source.h"
#include "daemon/sources/waits/long_wait.h"

extern const struct source_type source_waits;

struct waits_status {
    bool is_on;
    struct error why_off;
    uint64_t threshold_ns;
    bool is_naming_wakers;
};

// Any thread may call this one.
struct waits_status waits_read_status(struct source *source);
// As in a snapshot's header.
json_object *waits_describe(const struct waits_status *status);

// Has ON_WAIT called on the main thread, once for each unusual wait and each of these lengths that
// it passes, even while it goes on. The lengths are copied, and replace the earlier ones.
int waits_watch(struct source *source, const uint64_t *lengths_ns, size_t count,
                long_wait_handler *on_wait, void *context);
