// The calls that need the snapshot folder. The main thread starts a background job for each, and
// answers the call when that is back or out of time.
#pragma once

#include "daemon/base/background.h"
#include "daemon/control/control.h"

void folder_calls_list(struct background *background, const char *folder, struct call *call);
void folder_calls_keep(struct background *background, const char *folder, const char *file,
                       bool is_kept, struct call *call);
