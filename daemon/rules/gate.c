#include "daemon/rules/gate.h"

#define DAY_NS (86400 * NS_PER_SEC)

static void add_time(struct gate_times *times, uint64_t time_ns) {
    times->times_ns[times->count % GATE_MEMORY] = time_ns;
    times->count++;
}

// With N 1, the latest. There must be as many.
static uint64_t nth_latest_ns(const struct gate_times *times, uint64_t n) {
    return times->times_ns[(times->count - n) % GATE_MEMORY];
}

// Whether COUNT of the times are less than SPAN_NS ago, or still to come.
static bool has_recent(const struct gate_times *times, uint64_t count, uint64_t span_ns,
                       uint64_t now_ns) {
    return times->count >= count && nth_latest_ns(times, count) + span_ns > now_ns;
}

static bool is_snapshot_waiting(const struct gate *gate, uint64_t now_ns) {
    return has_recent(&gate->tenant_snapshots, 1, 0, now_ns);
}

static enum gate_state limits_of_host(const struct gate *gate, const struct rule_config *rule,
                                      uint64_t now_ns) {
    if (has_recent(&gate->host_firings, rule->max_per_day, DAY_NS, now_ns))
        return GATE_EXHAUSTED;
    if (has_recent(&gate->host_firings, 1, rule->cooldown_ns, now_ns))
        return GATE_COOLING;
    return GATE_ARMED;
}

struct usage {
    uint64_t by_tenant; // Firings in the last day.
    uint64_t by_group;
    bool is_cooling;
};

static struct usage usage_of(const struct gate *gate, const struct rule_config *rule,
                             const struct tenant_id *tenant, uint64_t now_ns) {
    struct usage usage = {0};
    for (uint64_t n = 1; n <= MIN(gate->tenant_firing_count, GATE_MEMORY); n++) {
        const struct gate_firing *firing =
            &gate->tenant_firings[(gate->tenant_firing_count - n) % GATE_MEMORY];
        uint64_t age_ns = now_ns - firing->time_ns;
        if (age_ns >= MAX(DAY_NS, rule->cooldown_ns))
            break;
        if (firing->group_id == tenant->group_id && age_ns < DAY_NS)
            usage.by_group++;
        if (firing->tenant_id == tenant->id && age_ns < DAY_NS)
            usage.by_tenant++;
        if (firing->tenant_id == tenant->id && age_ns < rule->cooldown_ns)
            usage.is_cooling = true;
    }
    return usage;
}

static enum gate_state limits_of_tenant(const struct gate *gate, const struct rule_config *rule,
                                        const struct tenant_id *tenant, uint64_t now_ns) {
    struct usage usage = usage_of(gate, rule, tenant, now_ns);
    if (usage.by_tenant >= rule->max_per_day ||
        usage.by_group >= GATE_GROUP_FACTOR * rule->max_per_day)
        return GATE_EXHAUSTED;
    uint64_t factor = usage.by_group == 0 ? GATE_TOTAL_FACTOR : GATE_REPEAT_FACTOR;
    if (!is_snapshot_waiting(gate, now_ns) &&
        has_recent(&gate->tenant_snapshots, factor * rule->max_per_day, DAY_NS, now_ns))
        return GATE_EXHAUSTED;
    return usage.is_cooling ? GATE_COOLING : GATE_ARMED;
}

static bool is_met(const struct gate *gate, uint64_t time_ns) {
    return gate->until_ns != 0 && time_ns <= gate->until_ns + GATE_LAPSE_NS;
}

enum gate_state gate_state(const struct gate *gate, const struct rule_config *rule,
                           const struct tenant_id *tenant, uint64_t now_ns) {
    enum gate_state state =
        tenant ? limits_of_tenant(gate, rule, tenant, now_ns) : limits_of_host(gate, rule, now_ns);
    if (state == GATE_ARMED && is_met(gate, now_ns) &&
        gate->until_ns - gate->since_ns < rule->for_ns)
        return GATE_HOLDING;
    return state;
}

// Returns when the tenant's snapshot is due.
static uint64_t count_tenant(struct gate *gate, const struct tenant_id *tenant, uint64_t now_ns) {
    struct gate_times *snapshots = &gate->tenant_snapshots;
    gate->tenant_firings[gate->tenant_firing_count % GATE_MEMORY] = (struct gate_firing){
        .time_ns = now_ns, .tenant_id = tenant->id, .group_id = tenant->group_id};
    gate->tenant_firing_count++;
    if (snapshots->count == 0)
        add_time(snapshots, now_ns);
    else if (!is_snapshot_waiting(gate, now_ns))
        add_time(snapshots, MAX(now_ns, nth_latest_ns(snapshots, 1) + GATE_SPACING_NS));
    return nth_latest_ns(snapshots, 1);
}

enum gate_state gate_pass(struct gate *gate, const struct rule_config *rule,
                          struct gate_occurrence occurrence, uint64_t *delay_ns) {
    uint64_t now_ns = occurrence.now_ns;
    if (!is_met(gate, occurrence.start_ns) || occurrence.start_ns < gate->since_ns)
        gate->since_ns = occurrence.start_ns;
    gate->until_ns = now_ns;
    if (now_ns - gate->since_ns < rule->for_ns)
        return GATE_HOLDING;
    enum gate_state state = gate_state(gate, rule, occurrence.tenant, now_ns);
    if (state != GATE_ARMED)
        return state;
    if (occurrence.tenant) {
        *delay_ns = count_tenant(gate, occurrence.tenant, now_ns) - now_ns;
    } else {
        add_time(&gate->host_firings, now_ns);
        *delay_ns = 0;
    }
    return GATE_ARMED;
}

const char *gate_state_name(enum gate_state state) {
    static const char *const names[] = {[GATE_ARMED] = "armed",
                                        [GATE_HOLDING] = "holding",
                                        [GATE_COOLING] = "cooling",
                                        [GATE_EXHAUSTED] = "exhausted"};
    return names[state];
}
