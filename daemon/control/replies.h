// Turns the results of the daemon's other parts into the interface's replies.
#pragma once

#include "daemon/snapshots/trigger.h"

// The interface's type File. For any thread.
json_object *reply_describe_snapshot(const struct snapshot_info *info);

// These two answer CALL, a struct call, on the main thread.
void reply_with_snapshot(void *call, const struct trigger_result *result);
// For a method that returns nothing. FAILURE is NULL after a success.
void reply_with_outcome(void *call, const char *failure);
