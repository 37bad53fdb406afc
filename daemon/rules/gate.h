// Whether a rule whose condition is met may fire: For=, Cooldown= and MaxPerDay=.
#pragma once

#include "daemon/config/rules.h"

// A condition that comes back within this time has held throughout.
#define GATE_LAPSE_NS (2500 * NS_PER_MS)

enum gate_state {
    GATE_ARMED,
    GATE_HOLDING, // The condition is met, and For= has not passed.
    GATE_COOLING,
    GATE_EXHAUSTED,
};

struct gate {
    uint64_t since_ns; // The condition was met from then,
    uint64_t until_ns; // to then. 0 if it has ended.
    uint64_t fired;
    uint64_t times_ns[RULE_MAX_PER_DAY]; // A ring, by `fired`.
};

// The condition was met from START_NS to NOW_NS. GATE_ARMED means that the rule fires now.
enum gate_state gate_pass(struct gate *gate, const struct rule_config *rule, uint64_t start_ns,
                          uint64_t now_ns);

static inline void gate_clear(struct gate *gate) {
    gate->until_ns = 0;
}

enum gate_state gate_state(const struct gate *gate, const struct rule_config *rule,
                           uint64_t now_ns);
const char *gate_state_name(enum gate_state state);
