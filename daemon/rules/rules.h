// The rules that take snapshots by themselves.
#pragma once

#include "daemon/control/control.h"
#include "daemon/config/rules.h"

struct daemon;
struct rules;

// Fails if a condition can't be watched on this machine.
int rules_new(struct daemon *daemon, const struct rules_config *config, struct rules **rules,
              struct error *error);
void rules_free(struct rules *rules);
DEFINE_CLEANUP(struct rules, rules_free)

// Puts RULES in force. Those that OLD has too, by name, keep their counts and cooldowns. OLD may be
// NULL.
void rules_take_over(struct rules *rules, const struct rules *old);

// Reports the condition of a rule with External=yes, and answers CALL.
void rules_report(struct rules *rules, const char *name, const char *text, struct call *call);

// An array of the interface's type Rule.
json_object *rules_describe(const struct rules *rules);
