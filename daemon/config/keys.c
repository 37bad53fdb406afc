// What each setting means.
#include "core/base/units.h"
#include "daemon/config/config.h"
#include "daemon/config/types.h"

#include <strings.h>

static int set_checkpoint(const struct config_key *key, void *member, const char *value,
                          struct error *error) {
    bool is_on = true;
    (void)units_parse_bool(value, &is_on);
    int r = config_duration.set(key, member, is_on ? value : "", error);
    uint64_t interval_ns = *(uint64_t *)member;
    return r == 0 && interval_ns > 0 && interval_ns < 100 * NS_PER_MS
               ? config_refuse(key, value, error)
               : r;
}

// A program that is missing must not stop the recording. One with arguments can never work.
static int set_program(const struct config_key *key, void *member, const char *value,
                       struct error *error) {
    return strpbrk(value, " \t") && access(value, F_OK) < 0
               ? config_refuse(key, value, error)
               : config_path.set(key, member, value, error);
}

static const struct config_type checkpoint_type = {set_checkpoint, config_show_duration};
static const struct config_type program_type = {set_program, config_show_text};

#define TIB (UINT64_C(1) << 40)
#define AT(member) offsetof(struct config, member)
#define HOUR_NS (3600 * NS_PER_SEC)

static const struct config_key keys[] = {
    {"Recorder", "Frequency", "99", &config_count, AT(recorder.frequency), 1, 100000,
     "samples a second, from 1 to 100000"},
    {"Recorder", "History", "15min", &config_duration, AT(recorder.history_ns), NS_PER_SEC,
     168 * HOUR_NS, "a time from 1s to 7d, such as 15min"},
    {"Recorder", "HistorySize", "", &config_size, AT(recorder.history_bytes), 16 * KIB, 16384 * MIB,
     "a size from 16K to 16G, such as 64M"},
    {"Recorder", "RingSize", "", &config_size, AT(recorder.ring_bytes), 4 * KIB, 1024 * MIB,
     "a size from 4K to 1G, such as 4M"},
    {"Recorder", "StackBytes", "32K", &config_size, AT(recorder.stack_bytes), 8, 64 * KIB,
     "a size from 8 to 64K, such as 32K"},
    {"Recorder", "Waits", "yes", &config_bool, AT(recorder.waits), .example = "yes or no"},
    {"Recorder", "WaitThreshold", "100ms", &config_duration, AT(recorder.wait_threshold_ns),
     NS_PER_MS, HOUR_NS, "a time from 1ms to 1h, such as 100ms"},
    {"Recorder", "SwitchEvents", "no", &config_bool, AT(recorder.switch_events),
     .example = "yes or no"},
    {"Recorder", "Event", "", &config_events, AT(recorder)},
    {"Snapshots", "Directory", "/var/lib/profd", &config_path, AT(snapshots.directory), 0,
     PATH_MAX - NAME_MAX, "an absolute path"},
    {"Snapshots", "MaxUse", "4G", &config_size, AT(snapshots.max_use_bytes), KIB, 1024 * TIB,
     "a size from 1K, such as 4G"},
    {"Snapshots", "KeepFree", "", &config_size, AT(snapshots.keep_free_bytes), 0, 1024 * TIB,
     "a size such as 1G"},
    {"Snapshots", "CheckpointSec", "", &checkpoint_type, AT(snapshots.checkpoint_ns), 0,
     24 * HOUR_NS, "a time from 100ms to 1d, such as 10s, or 0 for none"},
    {"Snapshots", "OnSnapshot", "", &program_type, AT(snapshots.hook), 0, PATH_MAX,
     "the absolute path of a program, without arguments"},
    {"Snapshots", "OnSnapshotTimeoutSec", "1min", &config_duration, AT(snapshots.hook_limit_ns),
     NS_PER_MS, 24 * HOUR_NS, "a time from 1ms to 1d, such as 1min"},
};

static const struct config_table table = {keys, ARRAY_SIZE(keys)};

void config_set_defaults(struct config *config) {
    config_table_set_defaults(table, config);
    rules_config_set_defaults(&config->rules);
}

int config_set(struct config *config, const char *section, const char *name, const char *value,
               const char *origin, struct error *error) {
    const size_t length = strlen(RULE_SECTION);
    const struct config_key *key = config_table_find(table, section, name);
    bool is_rule =
        strncasecmp(section, RULE_SECTION, length) == 0 && strchr(" \t.", section[length]);
    if (key)
        return config_key_set(key, config, value, error);
    key = config_table_find(table, NULL, name);
    if (is_rule && (!key || rules_config_has_key(name)))
        return rules_config_set(&config->rules, section + length, name, value, origin, error);
    if (!is_rule && !config_table_find(table, section, NULL))
        return error_set(error, -EINVAL,
                         "unknown section [%s]. Use [Recorder], [Snapshots] or [Trigger NAME]",
                         section);
    if (key || rules_config_has_key(name))
        return error_set(error, -EINVAL, "%s= belongs under [%s], not [%s]", name,
                         key ? key->section : RULE_SECTION " NAME", section);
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
    for (size_t i = 0; i < config->rules.count && r == 0; i++) {
        const struct rule_config *rule = &config->rules.rules[i];
        const char *conflict = rule->is_enabled ? find_conflict(rule, &config->recorder) : NULL;
        if (conflict)
            r = error_set(error, -EINVAL, "%s: [Trigger %s] %s", rule->origin, rule->name,
                          conflict);
    }
    if (r == 0 && config->recorder.event_count == 0)
        r = config_events.set(NULL, &config->recorder, "cpu-clock", error);
    return r;
}

void config_show(const struct config *config, struct buffer *out) {
    for (const struct config_key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (key == keys || !streq(key->section, key[-1].section))
            buffer_printf(out, "%s[%s]\n", key == keys ? "" : "\n", key->section);
        config_key_show(key, config, "\n", out);
    }
    rules_config_show(&config->rules, out);
}
