#include "daemon/config/keys.h"

#include "core/base/units.h"
#include "daemon/config/events.h"
#include "daemon/config/table.h"

#include <strings.h>

static int set_checkpoint(const struct config_key *key, void *member, const char *value,
                          struct error *error) {
    bool is_on = true;
    (void)units_parse_bool(value, &is_on);
    int r = config_duration.set(key, member, is_on ? value : "", error);
    if (r < 0)
        return r;
    uint64_t interval_ns = *(uint64_t *)member;
    if (interval_ns > 0 && interval_ns < 100 * NS_PER_MS)
        return config_refuse(key, value, error);
    return 0;
}

// A program that is missing must not stop the recording. One with arguments can never work.
static int set_program(const struct config_key *key, void *member, const char *value,
                       struct error *error) {
    if (strpbrk(value, " \t") && access(value, F_OK) < 0)
        return config_refuse(key, value, error);
    return config_path.set(key, member, value, error);
}

static const struct config_type checkpoint_type = {.set = set_checkpoint,
                                                   .show = config_show_duration};
static const struct config_type program_type = {.set = set_program, .show = config_show_text};

#define TIB (UINT64_C(1) << 40)
#define AT(member) offsetof(struct config, member)
#define HOUR_NS (3600 * NS_PER_SEC)

static const struct config_key keys[] = {
    {.section = "Recorder",
     .name = "Frequency",
     .fallback = "99",
     .type = &config_count,
     .offset = AT(recorder.frequency),
     .least = 1,
     .most = 100000,
     .example = "samples a second, from 1 to 100000"},
    {.section = "Recorder",
     .name = "History",
     .fallback = "15min",
     .type = &config_duration,
     .offset = AT(recorder.history_ns),
     .least = NS_PER_SEC,
     .most = 168 * HOUR_NS,
     .example = "a time from 1s to 7d, such as 15min"},
    {.section = "Recorder",
     .name = "HistorySize",
     .type = &config_size,
     .offset = AT(recorder.history_bytes),
     .least = 16 * KIB,
     .most = 16384 * MIB,
     .example = "a size from 16K to 16G, such as 64M"},
    {.section = "Recorder",
     .name = "RingSize",
     .type = &config_size,
     .offset = AT(recorder.ring_bytes),
     .least = 4 * KIB,
     .most = 1024 * MIB,
     .example = "a size from 4K to 1G, such as 4M"},
    {.section = "Recorder",
     .name = "StackBytes",
     .fallback = "32K",
     .type = &config_size,
     .offset = AT(recorder.stack_bytes),
     .least = 8,
     .most = 64 * KIB,
     .example = "a size from 8 to 64K, such as 32K"},
    {.section = "Recorder",
     .name = "Waits",
     .fallback = "yes",
     .type = &config_bool,
     .offset = AT(recorder.waits)},
    {.section = "Recorder",
     .name = "WaitThreshold",
     .fallback = "100ms",
     .type = &config_duration,
     .offset = AT(recorder.wait_threshold_ns),
     .least = NS_PER_MS,
     .most = HOUR_NS,
     .example = "a time from 1ms to 1h, such as 100ms"},
    {.section = "Recorder",
     .name = "SwitchEvents",
     .fallback = "no",
     .type = &config_bool,
     .offset = AT(recorder.switch_events)},
    {.section = "Recorder", .name = "Event", .type = &config_events, .offset = AT(recorder)},
    {.section = "Snapshots",
     .name = "Directory",
     .fallback = "/var/lib/profd",
     .type = &config_path,
     .offset = AT(snapshots.directory),
     .most = PATH_MAX - NAME_MAX,
     .example = "an absolute path"},
    {.section = "Snapshots",
     .name = "MaxUse",
     .fallback = "4G",
     .type = &config_size,
     .offset = AT(snapshots.max_use_bytes),
     .least = KIB,
     .most = 1024 * TIB,
     .example = "a size from 1K, such as 4G"},
    {.section = "Snapshots",
     .name = "KeepFree",
     .type = &config_size,
     .offset = AT(snapshots.keep_free_bytes),
     .most = 1024 * TIB,
     .example = "a size such as 1G"},
    {.section = "Snapshots",
     .name = "CheckpointSec",
     .type = &checkpoint_type,
     .offset = AT(snapshots.checkpoint_ns),
     .most = 24 * HOUR_NS,
     .example = "a time from 100ms to 1d, such as 10s, or 0 for none"},
    {.section = "Snapshots",
     .name = "OnSnapshot",
     .type = &program_type,
     .offset = AT(snapshots.hook),
     .most = PATH_MAX,
     .example = "the absolute path of a program, without arguments"},
    {.section = "Snapshots",
     .name = "OnSnapshotTimeoutSec",
     .fallback = "1min",
     .type = &config_duration,
     .offset = AT(snapshots.hook_limit_ns),
     .least = NS_PER_MS,
     .most = 24 * HOUR_NS,
     .example = "a time from 1ms to 1d, such as 1min"},
};

static const struct config_table table = {.keys = keys, .count = ARRAY_SIZE(keys)};

void config_set_defaults(struct config *config) {
    config_table_set_defaults(table, config);
    rules_config_set_defaults(&config->rules);
}

// What follows "Trigger" in the name of a rule's section, or NULL for any other section.
static const char *after_rule_word(const char *section) {
    size_t length = strlen(RULE_SECTION);
    if (strncasecmp(section, RULE_SECTION, length) != 0)
        return NULL;
    const char *rest = section + length;
    return !*rest || strchr(" \t.", *rest) ? rest : NULL;
}

// The section in which the key NAME is valid, or NULL.
static const char *home_of(const char *name) {
    const struct config_key *key = config_table_find(table, NULL, name);
    if (key)
        return key->section;
    return rules_config_has_key(name) ? RULE_SECTION " NAME" : NULL;
}

int config_set(struct config *config, const char *section, const char *name, const char *value,
               const char *origin, struct error *error) {
    const struct config_key *key = config_table_find(table, section, name);
    if (key)
        return config_key_set(key, config, value, error);
    const char *rule_name = after_rule_word(section);
    const char *home = home_of(name);
    if (rule_name && (!home || rules_config_has_key(name)))
        return rules_config_set(&config->rules, rule_name, name, value, origin, error);
    if (!rule_name && !config_table_find(table, section, NULL))
        return error_set(error, -EINVAL,
                         "unknown section [%s]. Use [Recorder], [Snapshots] or [Trigger NAME]",
                         section);
    if (home)
        return error_set(error, -EINVAL, "%s= belongs under [%s], not [%s]", name, home, section);
    return config_table_refuse(table, section, name, error);
}

// What is wrong between the rule and the recorder, or NULL.
static const char *find_conflict(const struct rule_config *rule,
                                 const struct recorder_config *recorder) {
    if (rule->after_ns >= recorder->history_ns)
        return "would lose the incident. Keep After= under History=";
    if (rule->kind == RULE_WAIT && !recorder->waits)
        return "can't fire with Waits=no. Give it Enabled=no";
    if (rule->kind == RULE_WAIT && rule->wait_ns + rule->for_ns < recorder->wait_threshold_ns)
        return "has a Wait= under WaitThreshold=. Raise the one or lower the other";
    return NULL;
}

int config_finish(struct config *config, struct error *error) {
    int r = rules_config_finish(&config->rules, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < config->rules.count; i++) {
        const struct rule_config *rule = &config->rules.rules[i];
        const char *conflict = rule->is_enabled ? find_conflict(rule, &config->recorder) : NULL;
        if (conflict)
            return error_set(error, -EINVAL, "%s: [Trigger %s] %s", rule->origin, rule->name,
                             conflict);
    }
    if (config->recorder.event_count == 0)
        return config_events.set(NULL, &config->recorder, "cpu-clock", error);
    return 0;
}

void config_show(const struct config *config, struct buffer *out) {
    for (const struct config_key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (key == keys || !streq(key->section, key[-1].section))
            buffer_printf(out, "%s[%s]\n", key == keys ? "" : "\n", key->section);
        config_key_show(key, config, "\n", out);
    }
    rules_config_show(&config->rules, out);
}
