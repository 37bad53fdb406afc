// What event names stand for: the kernel's generic events, and a PMU's own terms.
#pragma once

#include "core/perf/event.h"

// Sets type, config and the usual spelling of the name. False if NAME is not a generic event.
bool event_set_generic(struct event *event, const char *name);

// -ENOENT if there is no such PMU.
int event_set_pmu(struct event *event, const struct event_catalog *catalog, const char *pmu);

// Applies `KEY=VALUE`, or with VALUE NULL a flag or one of the PMU's named events.
int event_set_pmu_term(struct event *event, const struct event_catalog *catalog, const char *pmu,
                       const char *key, const char *value, struct error *error);
