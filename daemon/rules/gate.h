// Whether a rule whose condition is met may fire: For=, Cooldown= and MaxPerDay=. The caller passes
// the time in.
//
// The host and each tenant have a cooldown and a daily count of their own. Whatever the tenants do,
// they take at most GATE_TOTAL_FACTOR times MaxPerDay= snapshots in a day, at least
// GATE_SPACING_NS apart, and never hold back the host.
#pragma once

#include "core/process/tenant_id.h"
#include "daemon/config/rules.h"

// A condition that comes back within this time has held throughout.
#define GATE_LAPSE_NS (2500 * NS_PER_MS)
// Tenants that fire within this time of the last snapshot share the next. So trouble that hits
// many of them at once costs two.
#define GATE_SPACING_NS NS_PER_SEC

// In multiples of MaxPerDay=: the firings of one group of tenants, the snapshots after which only
// groups that have not fired all day still may, and the snapshots after which none may.
#define GATE_GROUP_FACTOR 2
#define GATE_REPEAT_FACTOR 3
#define GATE_TOTAL_FACTOR 4

#define GATE_MEMORY (GATE_TOTAL_FACTOR * (size_t)RULE_MAX_PER_DAY)

enum gate_state {
    GATE_ARMED,
    GATE_HOLDING, // The condition is met, and For= has not passed.
    GATE_COOLING,
    GATE_EXHAUSTED,
};

// A ring of the latest times.
struct gate_times {
    uint64_t count;
    uint64_t times_ns[GATE_MEMORY];
};

struct gate_firing {
    uint64_t time_ns;
    uint64_t tenant_id;
    uint64_t group_id;
};

// The main thread's. It never allocates, since a rule must fire when memory has run out.
struct gate {
    uint64_t since_ns; // The condition was met from then,
    uint64_t until_ns; // to then. 0 if it has ended.
    struct gate_times host_firings;
    struct gate_times tenant_snapshots; // When each was due.
    uint64_t tenant_firing_count;
    struct gate_firing tenant_firings[GATE_MEMORY]; // A ring.
};

// The condition was met in this span, which ends now.
struct gate_occurrence {
    const struct tenant_id *tenant; // NULL: the host.
    uint64_t start_ns;
    uint64_t now_ns;
};

// GATE_ARMED means that the rule fires. Then *DELAY_NS is how long its snapshot must wait.
enum gate_state gate_pass(struct gate *gate, const struct rule_config *rule,
                          struct gate_occurrence occurrence, uint64_t *delay_ns);

// The condition has ended.
static inline void gate_clear(struct gate *gate) {
    gate->until_ns = 0;
}

static inline uint64_t gate_fired_count(const struct gate *gate) {
    return gate->host_firings.count + gate->tenant_firing_count;
}

// TENANT is NULL for the host.
enum gate_state gate_state(const struct gate *gate, const struct rule_config *rule,
                           const struct tenant_id *tenant, uint64_t now_ns);
const char *gate_state_name(enum gate_state state);
