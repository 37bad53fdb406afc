#include "daemon/rules/rule.h"

#include "daemon/base/clock.h"
#include "daemon/base/log.h"

#include <stdarg.h>

// What is known of one time that the condition was met.
struct sighting {
    const struct tenant_id *tenant;
    uint64_t span_ns;
    const char *measurement;
    struct trigger_caller caller;
};

static void fire(struct rule *rule, const struct sighting *sighting, uint64_t time_ns,
                 uint64_t delay_ns) {
    const struct rule_config *config = &rule->config;
    struct rule_record *record = &rule->record;
    struct trigger trigger = {.source = TRIGGER_RULE,
                              .time_ns = time_ns,
                              .after_ns = config->after_ns + delay_ns,
                              .caller = sighting->caller};
    snprintf(trigger.reason, sizeof trigger.reason, "rule %s: %s", config->name,
             sighting->measurement);
    snprintf(record->measurement, sizeof record->measurement, "%s", sighting->measurement);
    record->fired_wall_ns = clock_ns(CLOCK_REALTIME);
    record->tenant = sighting->tenant ? *sighting->tenant : (struct tenant_id){0};
    log_fields(LOG_NOTICE,
               LOG_FIELDS(MESSAGE_RULE_FIRED, log_field("PROFD_RULE=%s", config->name).text), "%s",
               trigger.reason);
    rule->sink->submit(rule->sink->context, &trigger);
}

// Moves WHO to the front of the list. If it is new, the last entry makes room.
static void note_who_was_held_back(struct rule_record *record, const char *who) {
    struct held_back *list = record->held_back;
    size_t place = 0;
    while (place < RULE_MAX_HELD_BACK - 1 && !streq(list[place].who, who))
        place++;
    struct held_back entry = {.count = 1, .last_wall_ns = clock_ns(CLOCK_REALTIME)};
    if (streq(list[place].who, who))
        entry.count += list[place].count;
    snprintf(entry.who, sizeof entry.who, "%s", who);
    memmove(list + 1, list, place * sizeof *list);
    list[0] = entry;
}

static void hold_back(struct rule *rule, const struct tenant_id *tenant) {
    rule->record.held_back_count++;
    if (tenant)
        note_who_was_held_back(&rule->record, tenant->name);
    else if (rule->config.kind == RULE_OOM)
        note_who_was_held_back(&rule->record, "the host");
}

// Returns whether the rule has fired.
static bool consider(struct rule *rule, const struct sighting *sighting) {
    uint64_t time_ns = now_ns(), delay_ns = 0;
    struct gate_occurrence occurrence = {.tenant = sighting->tenant,
                                         .start_ns = time_ns - MIN(time_ns, sighting->span_ns),
                                         .now_ns = time_ns};
    enum gate_state state = gate_pass(&rule->gate, &rule->config, occurrence, &delay_ns);
    if (state == GATE_HOLDING)
        return false;
    // A level that stays high is one occurrence, however often it is measured.
    bool is_level = rule->config.kind == RULE_CPU || rule->config.kind == RULE_PRESSURE;
    bool is_counted = is_level && rule->counted_since_ns == rule->gate.since_ns;
    rule->counted_since_ns = rule->gate.since_ns;
    if (state == GATE_ARMED)
        fire(rule, sighting, time_ns, delay_ns);
    else if (!is_counted)
        hold_back(rule, sighting->tenant);
    return state == GATE_ARMED;
}

PRINTF(4, 0)
static void sense(struct rule *rule, const struct tenant_id *tenant, uint64_t span_ns,
                  const char *format, va_list arguments) {
    if (rule->sink->is_closed)
        return;
    char measurement[768];
    vsnprintf(measurement, sizeof measurement, format, arguments);
    consider(rule,
             &(struct sighting){.tenant = tenant, .span_ns = span_ns, .measurement = measurement});
}

void rule_sense(struct rule *rule, uint64_t span_ns, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sense(rule, NULL, span_ns, format, arguments);
    va_end(arguments);
}

void rule_sense_for(struct rule *rule, const struct tenant_id *tenant, uint64_t span_ns,
                    const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sense(rule, tenant, span_ns, format, arguments);
    va_end(arguments);
}

bool rule_report(struct rule *rule, const char *text, struct trigger_caller caller) {
    if (!rule->config.is_enabled)
        return false;
    return consider(rule,
                    &(struct sighting){.measurement = *text ? text : "reported", .caller = caller});
}

const char *rule_state_name(const struct rule *rule) {
    if (!rule->config.is_enabled)
        return "disabled";
    const struct tenant_id *tenant = *rule->record.tenant.name ? &rule->record.tenant : NULL;
    return gate_state_name(gate_state(&rule->gate, &rule->config, tenant, now_ns()));
}
