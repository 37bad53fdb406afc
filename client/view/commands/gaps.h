// Unrecorded time in words.
#pragma once

#include "client/view/analysis/unrecorded.h"
#include "client/view/commands/commands.h"

// What a timeline shows where nothing is known.
#define UNKNOWN_MARK "?"

// "cpu-clock 14:31:07.000..14:31:09.000 (2.0 s): not recorded", in OUT, which it replaces.
const char *gap_phrase(const char *event, const struct gap *gap, struct buffer *out);

// For output that has no place for it: says on standard error what time the filter's events lack.
void gaps_warn(struct request *request, const struct filter *filter);
