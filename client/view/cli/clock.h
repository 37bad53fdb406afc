// Times as people type and read them, in the reader's time zone.
#pragma once

#include "client/view/support.h"

// "14:31:07", then DECIMALS digits of the second.
struct units_text clock_time(int64_t time_ns, int decimals);
// "2027-01-02 14:31:07 UTC".
struct units_text clock_date(int64_t time_ns);
// "14:31:07.100..14:31:07.400", which clock_parse_span reads back.
struct units_text clock_span(struct span span);

// A moment: "14:31:07.5", "2027-01-02 14:31", "-30s" or "+2s" from the trigger, or Unix time in
// seconds or nanoseconds. A time of day is on the day that puts it nearest to RECORDED. The result
// is as long as its last digit is worth: "14:31" is a minute. Returns 0 or -EINVAL.
int clock_parse(const char *text, struct span recorded, int64_t trigger_ns, struct span *moment);
// "FROM..TO", where either may be missing. One moment alone is itself, but "-30s" runs to the end.
int clock_parse_span(const char *text, struct span recorded, int64_t trigger_ns, struct span *span);
