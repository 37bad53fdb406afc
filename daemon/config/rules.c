#include "daemon/config/rules.h"

#include "core/protocol/varlink.h"
#include "daemon/config/events.h"
#include "daemon/config/table.h"

#include <ctype.h>
#include <strings.h>

#define SPACES " \t"
#define MAX_CPUS UINT64_C(8192)
#define MAX_CPU_SHARE (MAX_CPUS * RULE_WHOLE_SHARE)

// Takes the word off TEXT, if it is next.
static bool take_word(const char **text, const char *word) {
    size_t length = strlen(word);
    if (strncasecmp(*text, word, length) != 0 || isalpha((unsigned char)(*text)[length]))
        return false;
    *text += length + strspn(*text + length, SPACES ":");
    return true;
}

static int set_pressure(const struct config_key *key, void *member, const char *value,
                        struct error *error) {
    static const char *const resources[] = {"cpu", "memory", "io"};
    struct rule_pressure *pressure = memset(member, 0, sizeof *pressure);
    const char *rest = value;
    for (size_t i = 0; i < ARRAY_SIZE(resources) && !*pressure->resource; i++)
        if (take_word(&rest, resources[i]))
            snprintf(pressure->resource, sizeof pressure->resource, "%s", resources[i]);
    if (!take_word(&rest, "some"))
        pressure->is_full = take_word(&rest, "full");
    if (*value && (!*pressure->resource || !*rest ||
                   config_percent.set(key, &pressure->share, rest, error) < 0))
        return config_refuse(key, value, error);
    return 0;
}

static void show_pressure(const void *member, struct buffer *out) {
    const struct rule_pressure *pressure = member;
    buffer_printf(out, "%s %s ", pressure->resource, pressure->is_full ? "full" : "some");
    config_percent.show(&pressure->share, out);
}

// As with systemctl, a name without a type is a service's.
static int set_unit(const struct config_key *key, void *member, const char *value,
                    struct error *error) {
    static const char *const types[] = {".service", ".scope", ".slice",
                                        ".socket",  ".mount", ".swap"};
    char name[sizeof((struct rule_config){0}.unit) + 1];
    bool is_whole = !*value;
    if (strpbrk(value, "/*?" SPACES))
        return config_refuse(key, value, error);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        is_whole |= ends_with(value, types[i]);
    snprintf(name, sizeof name, "%s%s", value, is_whole ? "" : types[0]);
    return config_text.set(key, member, name, error);
}

static const struct config_type pressure_type = {.set = set_pressure, .show = show_pressure};
static const struct config_type unit_type = {.set = set_unit, .show = config_show_text};

#define AT(member) offsetof(struct rule_config, member)
#define DAY_NS (86400 * NS_PER_SEC)
#define KEY_UNIT RULE_KINDS
#define KEY_COMM (RULE_KINDS + 1)

// The conditions come first, in the order of enum rule_kind, and then KEY_UNIT and KEY_COMM.
static const struct config_key keys[] = {
    {.section = RULE_SECTION,
     .name = "CPU",
     .type = &config_percent,
     .offset = AT(cpu_share),
     .least = 1,
     .most = MAX_CPU_SHARE,
     .example = "a share such as 80%"},
    {.section = RULE_SECTION,
     .name = "Pressure",
     .type = &pressure_type,
     .offset = AT(pressure),
     .least = 1,
     .most = RULE_WHOLE_SHARE,
     .example =
         "cpu, memory or io, then optionally full, then a share up to 100%, such as memory 10%"},
    {.section = RULE_SECTION,
     .name = "Wait",
     .type = &config_duration,
     .offset = AT(wait_ns),
     .least = NS_PER_MS,
     .most = DAY_NS,
     .example = "a time from 1ms to 1d, such as 2s"},
    {.section = RULE_SECTION,
     .name = "Event",
     .type = &config_tracepoint,
     .offset = AT(event),
     .example = "one tracepoint, such as signal:signal_generate --filter 'sig == 11'"},
    {.section = RULE_SECTION, .name = "OOM", .type = &config_bool, .offset = AT(oom)},
    {.section = RULE_SECTION, .name = "External", .type = &config_bool, .offset = AT(external)},
    {.section = RULE_SECTION,
     .name = "Unit",
     .type = &unit_type,
     .offset = AT(unit),
     .most = 256,
     .example = "one unit's name, such as postgresql.service"},
    {.section = RULE_SECTION,
     .name = "Comm",
     .type = &config_text,
     .offset = AT(comm),
     .most = 64,
     .example = "a thread's or a process's name"},
    {.section = RULE_SECTION,
     .name = "For",
     .type = &config_duration,
     .offset = AT(for_ns),
     .most = DAY_NS,
     .example = "a time up to 1d, such as 10s"},
    {.section = RULE_SECTION,
     .name = "After",
     .type = &config_duration,
     .offset = AT(after_ns),
     .most = VARLINK_MAX_AFTER_NS,
     .example = "a time up to 1h, such as 5s"},
    {.section = RULE_SECTION,
     .name = "Cooldown",
     .fallback = "5min",
     .type = &config_duration,
     .offset = AT(cooldown_ns),
     .most = 7 * DAY_NS,
     .example = "a time up to 7d, such as 5min"},
    {.section = RULE_SECTION,
     .name = "MaxPerDay",
     .fallback = "24",
     .type = &config_count,
     .offset = AT(max_per_day),
     .least = 1,
     .most = RULE_MAX_PER_DAY,
     .example = "a number from 1 to 1000, or Enabled=no"},
    {.section = RULE_SECTION,
     .name = "Enabled",
     .fallback = "yes",
     .type = &config_bool,
     .offset = AT(is_enabled)},
};

static const struct config_table table = {.keys = keys, .count = ARRAY_SIZE(keys)};

bool rules_config_has_key(const char *key) {
    return config_table_find(table, NULL, key);
}

static struct rule_config *add_rule(struct rules_config *config, const char *name) {
    struct rule_config *rule = &config->rules[config->count++];
    snprintf(rule->name, sizeof rule->name, "%s", name);
    config_table_set_defaults(table, rule);
    return rule;
}

void rules_config_set_defaults(struct rules_config *config) {
    add_rule(config, "oom")->oom = true;
    add_rule(config, "unit-failed")->external = true;
}

static bool is_valid_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            return false;
    return *name && strlen(name) < sizeof((struct rule_config){0}.name);
}

static int find_or_add_rule(struct rules_config *config, const char *name,
                            struct rule_config **rule, struct error *error) {
    if (!is_valid_name(name))
        return error_set(error, -EINVAL,
                         "a rule needs a name of up to 32 letters, digits, '-', '_' and '.', such "
                         "as [Trigger high-cpu]");
    for (size_t i = 0; i < config->count; i++) {
        if (strcasecmp(config->rules[i].name, name) == 0) {
            *rule = &config->rules[i];
            return 0;
        }
    }
    if (config->count == RULES_MAX)
        return error_set(error, -EINVAL, "there are more than %d rules. Remove some", RULES_MAX);
    *rule = add_rule(config, name);
    return 0;
}

int rules_config_set(struct rules_config *config, const char *section, const char *name,
                     const char *value, const char *origin, struct error *error) {
    const struct config_key *key = config_table_find(table, NULL, name);
    struct rule_config *rule = NULL;
    if (!key)
        return config_table_refuse(table, RULE_SECTION, name, error);
    int r = find_or_add_rule(config, section + strspn(section, SPACES "."), &rule, error);
    if (r < 0)
        return r;
    snprintf(rule->origin, sizeof rule->origin, "%s", origin);
    return config_key_set(key, rule, value, error);
}

// The keys after KEY_COMM always have a value.
static bool is_set(const struct rule_config *rule, size_t key) {
    const bool has[] = {[RULE_CPU] = rule->cpu_share, [RULE_PRESSURE] = rule->pressure.share,
                        [RULE_WAIT] = rule->wait_ns,  [RULE_EVENT] = *rule->event.name,
                        [RULE_OOM] = rule->oom,       [RULE_EXTERNAL] = rule->external,
                        [KEY_UNIT] = *rule->unit,     [KEY_COMM] = *rule->comm};
    return key >= ARRAY_SIZE(has) || has[key];
}

static int choose_kind(struct rule_config *rule, struct error *error) {
    rule->kind = RULE_KINDS;
    for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++) {
        if (is_set(rule, kind) && rule->kind != RULE_KINDS)
            return error_set(error, -EINVAL, "has both %s= and %s=. Give each its own rule",
                             keys[rule->kind].name, keys[kind].name);
        if (is_set(rule, kind))
            rule->kind = kind;
    }
    if (rule->kind == RULE_KINDS)
        return error_set(error, -EINVAL,
                         "has no condition. Give CPU=, Pressure=, Wait=, Event=, OOM=yes or "
                         "External=yes, or turn it off with Enabled=no");
    return 0;
}

static int check_rule(struct rule_config *rule, struct error *error) {
    int r = choose_kind(rule, error);
    const char *fault = NULL;
    if (r < 0)
        return r;
    if (*rule->unit && rule->kind > RULE_WAIT)
        fault = "has Unit=, which goes only with CPU=, Pressure= or Wait=. Remove it";
    else if (*rule->comm && rule->kind != RULE_WAIT)
        fault = "has Comm=, which goes only with Wait=. Remove it";
    else if (rule->kind == RULE_WAIT && ends_with(rule->unit, ".slice"))
        fault = "has Wait= for a slice. Name a service or a scope";
    else if (rule->cpu_share > RULE_WHOLE_SHARE && !*rule->unit)
        fault = "wants more than all of the host's CPUs. Give up to 100%, or a Unit=";
    else if (rule->pressure.is_full && streq(rule->pressure.resource, "cpu") && !*rule->unit)
        fault = "wants full CPU pressure, which only a Unit= can have. Remove 'full'";
    return fault ? error_set(error, -EINVAL, "%s", fault) : 0;
}

int rules_config_finish(struct rules_config *config, struct error *error) {
    for (struct rule_config *rule = config->rules; rule < config->rules + config->count; rule++)
        if (check_rule(rule, error) < 0 && rule->is_enabled)
            return error_set(error, -EINVAL, "%s: [Trigger %s] %s", rule->origin, rule->name,
                             error->text);
    return 0;
}

void rules_config_show(const struct rules_config *config, struct buffer *out) {
    for (size_t i = 0; i < config->count; i++) {
        buffer_printf(out, "\n[" RULE_SECTION " %s]\n", config->rules[i].name);
        for (size_t key = 0; key < ARRAY_SIZE(keys); key++)
            if (is_set(&config->rules[i], key))
                config_key_show(&keys[key], &config->rules[i], "\n", out);
    }
}

void rule_config_show_condition(const struct rule_config *rule, struct buffer *out) {
    buffer_printf(out, "%s", "");
    for (size_t key = 0; key <= KEY_COMM; key++) {
        if (is_set(rule, key)) {
            buffer_printf(out, "%s", out->size > 0 ? " " : "");
            config_key_show(&keys[key], rule, "", out);
        }
    }
}
