#include "daemon/rules/gate.h"

#define DAY_NS (86400 * NS_PER_SEC)

// Whether the last COUNT firings were all within SPAN_NS.
static bool has_fired(const struct gate *gate, uint64_t count, uint64_t span_ns, uint64_t now_ns) {
    return gate->fired >= count &&
           now_ns - gate->times_ns[(gate->fired - count) % RULE_MAX_PER_DAY] < span_ns;
}

static bool is_met(const struct gate *gate, uint64_t time_ns) {
    return gate->until_ns != 0 && time_ns <= gate->until_ns + GATE_LAPSE_NS;
}

enum gate_state gate_state(const struct gate *gate, const struct rule_config *rule,
                           uint64_t now_ns) {
    if (has_fired(gate, rule->max_per_day, DAY_NS, now_ns))
        return GATE_EXHAUSTED;
    if (has_fired(gate, 1, rule->cooldown_ns, now_ns))
        return GATE_COOLING;
    return is_met(gate, now_ns) && gate->until_ns - gate->since_ns < rule->for_ns ? GATE_HOLDING
                                                                                  : GATE_ARMED;
}

enum gate_state gate_pass(struct gate *gate, const struct rule_config *rule, uint64_t start_ns,
                          uint64_t now_ns) {
    gate->since_ns = is_met(gate, start_ns) ? MIN(gate->since_ns, start_ns) : start_ns;
    gate->until_ns = now_ns;
    if (now_ns - gate->since_ns < rule->for_ns)
        return GATE_HOLDING;
    enum gate_state state = gate_state(gate, rule, now_ns);
    if (state == GATE_ARMED)
        gate->times_ns[gate->fired++ % RULE_MAX_PER_DAY] = now_ns;
    return state;
}

const char *gate_state_name(enum gate_state state) {
    static const char *const names[] = {[GATE_ARMED] = "armed",
                                        [GATE_HOLDING] = "holding",
                                        [GATE_COOLING] = "cooling",
                                        [GATE_EXHAUSTED] = "exhausted"};
    return names[state];
}
