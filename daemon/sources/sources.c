#include "daemon/sources/sources.h"

#include "daemon/sources/events/events.h"
#include "daemon/sources/moves/moves.h"
#include "daemon/sources/vitals/vitals.h"
#include "daemon/sources/waits/waits.h"

// The configured events come first, so that no other source costs them their rings.
const struct source_type *const source_types[] = {
    &source_events, &source_waits, &source_vitals, &source_moves, NULL,
};

_Static_assert(ARRAY_SIZE(source_types) <= SOURCES_MAX + 1, "raise SOURCES_MAX");
