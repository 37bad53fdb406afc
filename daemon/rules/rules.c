#include "daemon/rules/rules.h"

#include "daemon/rules/sensor.h"

#include <strings.h>

// The other kinds are told of their condition.
static const struct sensor_type *const sensors[RULE_KINDS + 1] = {
    [RULE_CPU] = &sensor_cpu,
    [RULE_PRESSURE] = &sensor_pressure,
    [RULE_EVENT] = &sensor_event,
    [RULE_OOM] = &sensor_oom,
};

static int on_timer(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *context) {
    struct rule *rule = context;
    sensors[rule->config.kind]->tick(rule);
    return 0;
}

static int open_sensor(struct rule *rule, struct error *error) {
    const struct sensor_type *type = sensors[rule->config.kind];
    if (!type || !rule->config.is_enabled)
        return 0;
    if (timer_new(rule->loop, &rule->timer, on_timer, rule) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    rule->sensor = calloc(1, type->size);
    if (!rule->sensor)
        return error_set(error, -ENOMEM, "out of memory");
    return type->open(rule, error);
}

int rules_new(sd_event *loop, const struct rule_sink *sink, const struct rules_config *config,
              struct rules **result, struct error *error) {
    CLEANUP(rules_freep)
    struct rules *rules = calloc(1, sizeof *rules + config->count * sizeof rules->list[0]);
    if (!rules)
        return error_set(error, -ENOMEM, "out of memory");
    rules->count = config->count;
    for (size_t i = 0; i < rules->count; i++) {
        struct rule *rule = &rules->list[i];
        rule->sink = sink;
        rule->loop = loop;
        rule->config = config->rules[i];
        int r = open_sensor(rule, error);
        if (r < 0)
            return error_set(error, r, "%s%s[Trigger %s]: %s", rule->config.origin,
                             *rule->config.origin ? ": " : "", rule->config.name, error->text);
    }
    *result = TAKE(rules);
    return 0;
}

void rules_free(struct rules *rules) {
    if (!rules)
        return;
    for (struct rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
        if (rule->sensor)
            sensors[rule->config.kind]->close(rule);
        sd_event_source_disable_unref(rule->timer);
        free(rule->sensor);
    }
    free(rules);
}

struct rule *rules_find(struct rules *rules, const char *name) {
    for (struct rule *rule = rules->list; rule < rules->list + rules->count; rule++)
        if (strcasecmp(rule->config.name, name) == 0)
            return rule;
    return NULL;
}

void rules_take_over(struct rules *rules, const struct rules *old) {
    for (const struct rule *before = old->list; before < old->list + old->count; before++) {
        struct rule *rule = rules_find(rules, before->config.name);
        // A gate that has never fired is left untouched, and so takes no memory.
        if (!rule || gate_fired_count(&before->gate) == 0)
            continue;
        rule->record = before->record;
        rule->gate = before->gate;
        // The condition may be another now.
        gate_clear(&rule->gate);
    }
}
