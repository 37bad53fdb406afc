// One rule: it hears that its condition is met, asks its gate, and fires or counts who was held
// back.
#pragma once

#include "daemon/rules/gate.h"
#include "daemon/snapshots/trigger.h"

#include <systemd/sd-event.h>

#define RULE_MAX_HELD_BACK 8

// Where the rules' triggers go. It must outlive them.
struct rule_sink {
    void (*submit)(void *context, const struct trigger *trigger);
    void *context;
    bool is_closed; // What the sensors see no longer counts.
};

struct held_back {
    char who[TENANT_NAME_BYTES];
    uint64_t count; // 0: the entry is free.
    uint64_t last_wall_ns;
};

// What outlasts a reload, beside the gate.
struct rule_record {
    uint64_t held_back_count;
    struct held_back held_back[RULE_MAX_HELD_BACK]; // The latest first.
    // Of the last firing.
    uint64_t fired_wall_ns;
    char measurement[256];
    struct tenant_id tenant; // Without a name if it was for the host.
};

// The main thread's.
struct rule {
    const struct rule_sink *sink;
    sd_event *loop;
    struct rule_config config;
    void *sensor;           // Zeroed, of its type's size.
    sd_event_source *timer; // For the sensor to arm. It calls `tick`.
    char trouble[128];      // Why the condition can't be seen just now, or empty.

    uint64_t counted_since_ns; // The start of the last spell that was counted.
    struct rule_record record;
    struct gate gate;
};

// The condition has been met for the last SPAN_NS. The text says what was measured.
void rule_sense(struct rule *rule, uint64_t span_ns, const char *format, ...) PRINTF(3, 4);

// The same, for a condition that one tenant can bring about. With TENANT NULL it is the host's.
void rule_sense_for(struct rule *rule, const struct tenant_id *tenant, uint64_t span_ns,
                    const char *format, ...) PRINTF(4, 5);

// A program has reported the condition. CALLER is answered only if the rule fires, as the result
// says.
bool rule_report(struct rule *rule, const char *text, struct trigger_caller caller);

// "disabled", or the gate's state for whoever it fired for last.
const char *rule_state_name(const struct rule *rule);
