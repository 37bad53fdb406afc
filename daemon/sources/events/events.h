// The perf events that the configuration names, and context switches if it asks for them.
#pragma once

#include "daemon/recorder/source.h"

extern const struct source_type source_events;
