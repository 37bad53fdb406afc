// The rules that take snapshots by themselves, as one configuration has them. A reload makes a new
// set, which takes over from the old one.
#pragma once

#include "daemon/rules/rule.h"

// The main thread's.
struct rules {
    size_t count;
    struct rule list[];
};

// Fails if a condition can't be watched on this machine.
int rules_new(sd_event *loop, const struct rule_sink *sink, const struct rules_config *config,
              struct rules **rules, struct error *error);
void rules_free(struct rules *rules);
DEFINE_CLEANUP(struct rules, rules_free)

// The rules that OLD has too, by name, keep their counts and cooldowns.
void rules_take_over(struct rules *rules, const struct rules *old);

// In any letter case. NULL if there is none.
struct rule *rules_find(struct rules *rules, const char *name);
