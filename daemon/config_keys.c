// What each setting means.
#include "core/base/units.h"
#include "core/perf/open.h"
#include "daemon/config.h"

#include <strings.h>

struct key {
    const char *section;
    const char *name;
    const char *fallback; // Empty if the member's zero is the default.
    int (*set)(const struct key *key, void *member, const char *value, struct error *error);
    size_t offset;
    uint64_t least;
    uint64_t most;
    const char *example;
};

static int set_number(const struct key *key, uint64_t *member, const char *value,
                      struct error *error, int (*parse)(const char *, uint64_t *)) {
    uint64_t number = 0;
    if (*value && (parse(value, &number) < 0 || number < key->least || number > key->most))
        return error_set(error, -EINVAL, "%s=%s is not valid. Give %s", key->name, value,
                         key->example);
    *member = number;
    return 0;
}

static int set_count(const struct key *key, void *member, const char *value, struct error *error) {
    return set_number(key, member, value, error, units_parse_count);
}

static int set_size(const struct key *key, void *member, const char *value, struct error *error) {
    return set_number(key, member, value, error, units_parse_size);
}

static int set_duration(const struct key *key, void *member, const char *value,
                        struct error *error) {
    return set_number(key, member, value, error, units_parse_duration);
}

static int set_path(const struct key *key, void *member, const char *value, struct error *error) {
    if ((*value && *value != '/') || strlen(value) >= PATH_MAX - NAME_MAX)
        return error_set(error, -EINVAL, "%s=%s is not valid. Give %s", key->name, value,
                         key->example);
    snprintf(member, PATH_MAX, "%s", value);
    return 0;
}

// Only the kernel knows what the hardware has. Without privilege, starting will tell.
static int probe_event(struct event event, struct error *error) {
    if (event.type == PERF_TYPE_SOFTWARE || event.type == PERF_TYPE_TRACEPOINT)
        return 0;
    event.period = event.period ?: UINT32_MAX;
    event.call_graph = CALL_GRAPH_NO;
    int fd = -ENOENT;
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF) && fd < 0; cpu++) {
        fd = perf_open(perf_sample_attributes(&event), cpu);
        if (fd == -EACCES || fd == -EPERM)
            return 0;
    }
    return fd < 0 ? perf_explain_open(fd, event.name, error) : close(fd);
}

static int add_event(struct recorder_config *config, const struct event_catalog *catalog,
                     const char **text, struct error *error) {
    if (config->event_count == CONFIG_MAX_EVENTS)
        return error_set(error, -EINVAL, "there are more than %d events. Remove some",
                         CONFIG_MAX_EVENTS);
    struct event *event = &config->events[config->event_count];
    int r = event_parse(catalog, text, event, error) ?: probe_event(*event, error);
    for (const struct event *other = config->events; other < event && r == 0; other++)
        if (streq(other->name, event->name))
            r = error_set(
                error, -EINVAL,
                "the event '%s' is given twice. Remove one, tell them apart with name=, or "
                "clear the list with an empty Event=",
                event->name);
    config->event_count += r == 0;
    return r;
}

static int set_events(const struct key *key UNUSED, void *member, const char *value,
                      struct error *error) {
    struct recorder_config *config = member;
    CLEANUP(event_catalog_release) struct event_catalog catalog = {-1, -1};
    if (!*value) {
        config->event_count = 0;
        memset(config->events, 0, sizeof config->events);
        return 0;
    }
    event_catalog_open(&catalog, strchr(value, ':'));
    int r = 0;
    while (*value && r == 0)
        r = add_event(config, &catalog, &value, error);
    return r;
}

#define AT(member) offsetof(struct config, member)
#define HOUR_NS (3600 * NS_PER_SEC)

static const struct key keys[] = {
    {"Recorder", "Frequency", "99", set_count, AT(recorder.frequency), 1, 100000,
     "samples a second, from 1 to 100000"},
    {"Recorder", "History", "15min", set_duration, AT(recorder.history_ns), NS_PER_SEC,
     168 * HOUR_NS, "a time from 1s to 7d, such as 15min"},
    {"Recorder", "HistorySize", "", set_size, AT(recorder.history_bytes), 16 * KIB, 16384 * MIB,
     "a size from 16K to 16G, such as 64M"},
    {"Recorder", "RingSize", "", set_size, AT(recorder.ring_bytes), 4 * KIB, 1024 * MIB,
     "a size from 4K to 1G, such as 4M"},
    {"Recorder", "StackBytes", "32K", set_size, AT(recorder.stack_bytes), 8, 64 * KIB,
     "a size from 8 to 64K, such as 32K"},
    {"Recorder", "Event", "", set_events, AT(recorder)},
    {"Snapshots", "Directory", "/var/lib/profd", set_path, AT(snapshots.directory),
     .example = "an absolute path"},
};

static int set_key(struct config *config, const struct key *key, const char *value,
                   struct error *error) {
    return key->set(key, (char *)config + key->offset, *value ? value : key->fallback, error);
}

void config_set_defaults(struct config *config) {
    struct error error;
    memset(config, 0, sizeof *config);
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
        (void)set_key(config, key, "", &error);
}

static int refuse_key(const char *section, const char *name, struct error *error) {
    CLEANUP(buffer_release) struct buffer names = {0}, sections = {0};
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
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
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
        if (strcasecmp(key->section, section) == 0 && strcasecmp(key->name, name) == 0)
            return set_key(config, key, value, error);
    return refuse_key(section, name, error);
}

int config_finish(struct config *config, struct error *error) {
    return config->recorder.event_count > 0
               ? 0
               : set_events(NULL, &config->recorder, "cpu-clock", error);
}
