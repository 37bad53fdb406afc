// Times as people read them, in the reader's time zone. cli/time_parse.h reads each of them back.
#pragma once

#include "client/view/support.h"

#define SECOND_NS ((int64_t)NS_PER_SEC)
#define DAY_SECONDS 86400

struct span_text {
    char text[2 * sizeof(struct units_text)];
};

// In a recording where a time of day could come twice, clock_time adds what tells them apart: the
// date if it is about a day long or more, and the offset from UTC if that changes during it.
void clock_set_recording(struct span recorded);

struct tm clock_local(int64_t time_ns);
// The first time in SPAN whose offset from UTC is not that of its start, or else its end.
int64_t clock_next_offset_change(struct span span);

// "14:31:07", then DECIMALS digits of the second. At its longest, "2027-10-31T02:31:07.5+02:00".
struct units_text clock_time(int64_t time_ns, int decimals);
// Always "14:31:07", for an axis.
struct units_text clock_time_of_day(int64_t time_ns);
// "2027-01-02 14:31:07 UTC".
struct units_text clock_date(int64_t time_ns);
// "14:31:07.100..14:31:07.400".
struct span_text clock_span(struct span span);
