// The types of settings that name events. Setting one reads /sys and tracefs, and may try the
// event. For the thread that loads a configuration.
#pragma once

#include "daemon/config/types.h"

extern const struct config_type config_events;     // For struct recorder_config.
extern const struct config_type config_tracepoint; // For struct event.
