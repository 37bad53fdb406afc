// The host's vital signs, once a second. Harvest reads them, so that a busy pipeline can't make
// them late.
#pragma once

#include "daemon/recorder/source.h"

extern const struct source_type source_vitals;
