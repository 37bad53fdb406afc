// What each setting means.
#include "daemon/config.h"
#include "daemon/config_types.h"

#include <strings.h>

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
};

static int set_key(struct config *config, const struct config_key *key, const char *value,
                   struct error *error) {
    return key->type->set(key, (char *)config + key->offset, *value ? value : key->fallback, error);
}

void config_set_defaults(struct config *config) {
    struct error error;
    memset(config, 0, sizeof *config);
    for (const struct config_key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
        (void)set_key(config, key, "", &error);
}

static int refuse_key(const char *section, const char *name, struct error *error) {
    CLEANUP(buffer_release) struct buffer names = {0}, sections = {0};
    for (const struct config_key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (strcasecmp(key->name, name) == 0)
            return error_set(error, -EINVAL, "%s= belongs under [%s], not [%s]", key->name,
                             key->section, section);
        if (strcasecmp(key->section, section) == 0)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", key->name);
        if (key == keys || !streq(key->section, key[-1].section))
            buffer_printf(&sections, "%s[%s]", sections.size ? ", " : "", key->section);
    }
    if (names.failed || sections.failed)
        return error_set(error, -ENOMEM, "out of memory");
    if (names.size == 0)
        return error_set(error, -EINVAL, "unknown section [%s]. Use %s", section,
                         (char *)sections.data);
    return error_set(error, -EINVAL, "unknown key '%s' under [%s]. Use %s", name, section,
                     (char *)names.data);
}

int config_set(struct config *config, const char *section, const char *name, const char *value,
               struct error *error) {
    for (const struct config_key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
        if (strcasecmp(key->section, section) == 0 && strcasecmp(key->name, name) == 0)
            return set_key(config, key, value, error);
    return refuse_key(section, name, error);
}

int config_finish(struct config *config, struct error *error) {
    return config->recorder.event_count > 0
               ? 0
               : config_events.set(NULL, &config->recorder, "cpu-clock", error);
}

void config_show(const struct config *config, struct buffer *out) {
    for (const struct config_key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (key == keys || !streq(key->section, key[-1].section))
            buffer_printf(out, "%s[%s]\n", key == keys ? "" : "\n", key->section);
        buffer_printf(out, "%s=", key->name);
        const void *member = (const char *)config + key->offset;
        if (key->least == 0 || *(const uint64_t *)member != 0)
            key->type->show(member, out);
        buffer_printf(out, "\n");
    }
}
