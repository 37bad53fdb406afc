// Every source of records. To add one, give it a folder here and a line in sources.c.
#pragma once

#include "daemon/recorder/source.h"

// Ends with NULL.
extern const struct source_type *const source_types[];
