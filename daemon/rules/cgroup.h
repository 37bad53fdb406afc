// Finds a unit's cgroup by its name, without D-Bus. For sensors, on the main thread.
#pragma once

#include "daemon/rules/rule.h"

// Fails without the unified hierarchy.
int cgroup_check(struct error *error);
// Opens FILE in the cgroup of the rule's unit. If it can't, it says so in rule->trouble.
int cgroup_open(struct rule *rule, const char *file, int flags);
