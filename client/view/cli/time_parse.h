// Times as people type them. A clock time can mean several moments: one on each day, and two on the
// night when the clocks go back. It is taken as the one nearest to the recording.
#pragma once

#include "client/view/support.h"

// What a typed time is measured against.
struct time_context {
    struct span recorded;
    int64_t trigger_ns;
};

// Both functions return 0, -EINVAL, or this if the recording holds several meanings. The latest is
// then taken.
#define TIME_IS_AMBIGUOUS 1

// A moment: "14:31:07.5", "2027-01-02 14:31 CET", "02:30+01:00", "2027-01-02", "-30s" or "+2s" from
// the trigger, or Unix time in seconds or nanoseconds. The result is as long as its last digit is
// worth: "14:31" is a minute. A time that the clocks skipped is the moment when they did.
int time_parse(const char *text, struct time_context context, struct span *moment);
// "FROM..TO", where either may be missing. One moment alone is itself, but "-30s" runs to the end.
int time_parse_span(const char *text, struct time_context context, struct span *span);
