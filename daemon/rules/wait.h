// Wait=: these rules have no sensor. The recorder tells of each unusual wait that passes one of
// their lengths. For the main thread.
#pragma once

#include "daemon/rules/rules.h"
#include "daemon/sources/waits/long_wait.h"

// The lengths to watch for. Returns how many.
size_t rules_wait_lengths(const struct rules *rules, uint64_t lengths_ns[RULES_MAX]);

void rules_wait_report(struct rules *rules, const struct long_wait *wait);

// No waits will be reported, for this reason. Each Wait= rule says so.
void rules_wait_warn(struct rules *rules, const char *why);
