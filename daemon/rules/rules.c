#include "daemon/rules/rules.h"

#include "core/base/units.h"
#include "daemon/base/log.h"
#include "daemon/daemon.h"
#include "daemon/rules/sensor.h"

#include <stdarg.h>
#include <strings.h>

struct rules {
    struct daemon *daemon;
    size_t count;
    struct rule list[];
};

// The other kinds are told of their condition.
static const struct sensor_type *const sensors[RULE_KINDS + 1] = {[RULE_CPU] = &sensor_cpu,
                                                                  [RULE_PRESSURE] =
                                                                      &sensor_pressure,
                                                                  [RULE_EVENT] = &sensor_event,
                                                                  [RULE_OOM] = &sensor_oom};

static void fire(struct rule *rule, const char *measurement, struct call *call) {
    const struct rule_config *config = &rule->config;
    struct trigger trigger = {TRIGGER_RULE, .after_ns = config->after_ns, .call = call};
    snprintf(trigger.reason, sizeof trigger.reason, "rule %s: %s", config->name, measurement);
    snprintf(rule->measurement, sizeof rule->measurement, "%s", measurement);
    rule->fired_wall_ns = clock_ns(CLOCK_REALTIME);
    log_fields(LOG_NOTICE,
               LOG_FIELDS(MESSAGE_RULE_FIRED, log_field("PROFD_RULE=%s", config->name).text), "%s",
               trigger.reason);
    snapshots_trigger(rule->daemon, &trigger);
}

static enum gate_state sense(struct rule *rule, uint64_t span_ns, const char *measurement,
                             struct call *call) {
    uint64_t time_ns = now_ns();
    enum gate_state state =
        gate_pass(&rule->gate, &rule->config, time_ns - MIN(time_ns, span_ns), time_ns);
    // A level that stays high is one occurrence.
    bool is_new = rule->config.kind > RULE_PRESSURE || rule->counted_ns != rule->gate.since_ns;
    if (state == GATE_HOLDING)
        return state;
    rule->counted_ns = rule->gate.since_ns;
    rule->held_back += state != GATE_ARMED && is_new;
    if (state == GATE_ARMED)
        fire(rule, measurement, call);
    return state;
}

void rule_sense(struct rule *rule, uint64_t span_ns, const char *format, ...) {
    char measurement[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(measurement, sizeof measurement, format, arguments);
    va_end(arguments);
    if (!rule->daemon->is_stopping)
        sense(rule, span_ns, measurement, NULL);
}

static const struct rule *find(const struct rules *rules, const char *name) {
    for (size_t i = 0; rules && i < rules->count; i++)
        if (strcasecmp(rules->list[i].config.name, name) == 0)
            return &rules->list[i];
    return NULL;
}

static const char *state_of(const struct rule *rule) {
    if (!rule->config.is_enabled)
        return "disabled";
    return gate_state_name(gate_state(&rule->gate, &rule->config, now_ns()));
}

void rules_report(struct rules *rules, const char *name, const char *text, struct call *call) {
    struct rule *rule = (struct rule *)find(rules, name);
    struct error error;
    if (!rule || (rule->config.is_enabled && rule->config.kind != RULE_EXTERNAL)) {
        error_format(&error, "there is no [Trigger %.64s] with External=yes. Add one, and reload",
                     name);
        call_fail_with(call, error.text);
    } else if (!rule->config.is_enabled ||
               sense(rule, 0, *text ? text : "reported", call) != GATE_ARMED) {
        call_fail(call, VARLINK_HELD_BACK, "state", state_of(rule));
    }
}

static int on_timer(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *context) {
    struct rule *rule = context;
    sensors[rule->config.kind]->tick(rule);
    return 0;
}

static int open_sensor(struct rule *rule, struct error *error) {
    const struct sensor_type *type = sensors[rule->config.kind];
    if (!type || !rule->config.is_enabled)
        return 0;
    if (timer_new(rule->loop, &rule->timer, on_timer, rule) < 0 ||
        !(rule->sensor = calloc(1, type->size)))
        return error_set(error, -ENOMEM, "out of memory");
    return type->open(rule, error);
}

int rules_new(struct daemon *daemon, const struct rules_config *config, struct rules **result,
              struct error *error) {
    CLEANUP(rules_freep)
    struct rules *rules = calloc(1, sizeof *rules + config->count * sizeof rules->list[0]);
    if (!rules)
        return error_set(error, -ENOMEM, "out of memory");
    rules->daemon = daemon;
    while (rules->count < config->count) {
        struct rule *rule = &rules->list[rules->count];
        rule->daemon = daemon;
        rule->loop = daemon->loop;
        rule->config = config->rules[rules->count++];
        int r = open_sensor(rule, error);
        if (r < 0)
            return error_set(error, r, "%s%s[Trigger %s]: %s", rule->config.origin,
                             *rule->config.origin ? ": " : "", rule->config.name, error->text);
    }
    *result = TAKE(rules);
    return 0;
}

void rules_free(struct rules *rules) {
    for (size_t i = 0; rules && i < rules->count; i++) {
        struct rule *rule = &rules->list[i];
        if (rule->sensor && sensors[rule->config.kind]->close)
            sensors[rule->config.kind]->close(rule);
        sd_event_source_disable_unref(rule->timer);
        free(rule->sensor);
    }
    free(rules);
}

// For= asks that the wait go on for that much longer.
static uint64_t wait_length_ns(const struct rule_config *config) {
    return config->is_enabled && config->kind == RULE_WAIT ? config->wait_ns + config->for_ns : 0;
}

// A thread's name is cut to 15 bytes by the kernel.
static bool is_named(const char *wanted, const char *name) {
    return streq(wanted, name) || (strlen(name) == 15 && after_prefix(wanted, name));
}

static void on_wait(void *context, const struct long_wait *wait) {
    struct rules *rules = ((struct daemon *)context)->rules;
    for (struct rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
        const struct rule_config *config = &rule->config;
        if (wait_length_ns(config) == wait->length_ns &&
            (!*config->unit || streq(config->unit, wait->unit)) &&
            (!*config->comm || is_named(config->comm, wait->comm) ||
             is_named(config->comm, wait->process)))
            rule_sense(rule, config->for_ns, "%s (tid %u%s%s) %s for %s", wait->comm, wait->tid,
                       *wait->unit ? " of " : "", wait->unit,
                       wait->is_ongoing ? "has been blocked" : "waited",
                       units_duration(wait->duration_ns).text);
    }
}

static void watch_waits(struct rules *rules) {
    CLEANUP(json_object_putp) json_object *status = json_object_new_object();
    uint64_t lengths_ns[RULES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < rules->count; i++)
        if (wait_length_ns(&rules->list[i].config) > 0)
            lengths_ns[count++] = wait_length_ns(&rules->list[i].config);
    int r =
        recorder_watch_waits(rules->daemon->recorder, lengths_ns, count, on_wait, rules->daemon);
    recorder_describe(rules->daemon->recorder, &status);
    const char *why =
        r < 0 ? strerror(-r) : json_get_text(json_get(status, "waits", json_type_object), "why");
    for (struct rule *rule = rules->list; rule < rules->list + rules->count && *why; rule++) {
        if (wait_length_ns(&rule->config) > 0) {
            snprintf(rule->trouble, sizeof rule->trouble, "it can't fire, since no waits are seen");
            log_warning("[Trigger %s] can't fire: %s", rule->config.name, why);
        }
    }
}

void rules_take_over(struct rules *rules, const struct rules *old) {
    for (struct rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
        const struct rule *before = find(old, rule->config.name);
        if (!before)
            continue;
        rule->gate = before->gate;
        rule->held_back = before->held_back;
        rule->fired_wall_ns = before->fired_wall_ns;
        memcpy(rule->measurement, before->measurement, sizeof rule->measurement);
        // The condition may be another now.
        gate_clear(&rule->gate);
    }
    watch_waits(rules);
}

static json_object *describe(const struct rule *rule) {
    CLEANUP(buffer_release) struct buffer condition = {0};
    json_object *description = json_object_new_object();
    rule_config_show_condition(&rule->config, &condition);
    json_set_text(&description, "name", rule->config.name);
    json_set_text(&description, "condition", condition.failed ? "" : (char *)condition.data);
    json_set_text(&description, "state", state_of(rule));
    json_set_int(&description, "fired", (int64_t)rule->gate.fired);
    json_set_int(&description, "held_back", (int64_t)rule->held_back);
    if (rule->gate.fired > 0) {
        json_set_int(&description, "last_fired_ns", (int64_t)rule->fired_wall_ns);
        json_set_text(&description, "last_measurement", rule->measurement);
    }
    if (*rule->trouble)
        json_set_text(&description, "trouble", rule->trouble);
    return description;
}

json_object *rules_describe(const struct rules *rules) {
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < rules->count; i++)
        json_push(&list, describe(&rules->list[i]));
    return list;
}
