#include "daemon/config/events.h"

#include "core/perf/open.h"
#include "daemon/config/config.h"

// Only the kernel knows what the hardware has. Without privilege, starting will tell.
static int probe_event(struct event event, struct error *error) {
    if (event.type == PERF_TYPE_SOFTWARE || event.type == PERF_TYPE_TRACEPOINT)
        return 0;
    if (event.period == 0)
        event.period = UINT32_MAX;
    event.call_graph = CALL_GRAPH_NO;
    int fd = -ENOENT;
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF) && fd < 0; cpu++) {
        fd = perf_open(perf_sample_attributes(&event), cpu);
        if (fd == -EACCES || fd == -EPERM)
            return 0;
    }
    if (fd < 0)
        return perf_explain_open(fd, event.name, error);
    close(fd);
    return 0;
}

static int add_event(struct recorder_config *config, const struct event_catalog *catalog,
                     const char **text, struct error *error) {
    if (config->event_count == CONFIG_MAX_EVENTS)
        return error_set(error, -EINVAL, "there are more than %d events. Remove some",
                         CONFIG_MAX_EVENTS);
    struct event *event = &config->events[config->event_count];
    int r = event_parse(catalog, text, event, error);
    if (r < 0)
        return r;
    r = probe_event(*event, error);
    if (r < 0)
        return r;
    for (const struct event *other = config->events; other < event; other++)
        if (streq(other->name, event->name))
            return error_set(error, -EINVAL,
                             "the event '%s' is given twice. Remove one, tell them apart with "
                             "name=, or clear the list with an empty Event=",
                             event->name);
    config->event_count++;
    return 0;
}

static int set_events(const struct config_key *key UNUSED, void *member, const char *value,
                      struct error *error) {
    struct recorder_config *config = member;
    CLEANUP(event_catalog_release)
    struct event_catalog catalog = {.devices_fd = -1, .tracefs_fd = -1};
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

static void show_event(const void *member, struct buffer *out) {
    static const char *const call_graphs[] = {
        [CALL_GRAPH_DWARF] = "dwarf", [CALL_GRAPH_FP] = "fp", [CALL_GRAPH_NO] = "no"};
    const struct event *event = member;
    struct buffer terms = {0};
    if (event->period != 0)
        buffer_printf(&terms, ",period=%ju", (uintmax_t)event->period);
    else if (event->frequency != 0)
        buffer_printf(&terms, ",freq=%ju", (uintmax_t)event->frequency);
    if (event->call_graph != CALL_GRAPH_DWARF)
        buffer_printf(&terms, ",call-graph=%s", call_graphs[event->call_graph]);
    if (event->untimed)
        buffer_printf(&terms, ",time=0");
    buffer_printf(out, "%s", event->name);
    if (terms.size > 0)
        buffer_printf(out, "/%s/", (char *)terms.data + 1);
    if (*event->filter)
        buffer_printf(out, " --filter %s", event->filter);
    out->failed |= terms.failed;
    buffer_release(&terms);
}

static void show_events(const void *member, struct buffer *out) {
    const struct recorder_config *config = member;
    for (size_t i = 0; i < config->event_count; i++) {
        buffer_printf(out, "%s", i > 0 ? "\nEvent=" : "");
        show_event(&config->events[i], out);
    }
}

static int set_tracepoint(const struct config_key *key, void *member, const char *value,
                          struct error *error) {
    CLEANUP(event_catalog_release)
    struct event_catalog catalog = {.devices_fd = -1, .tracefs_fd = -1};
    struct event *event = memset(member, 0, sizeof *event);
    const char *rest = value;
    if (!*value)
        return 0;
    event_catalog_open(&catalog, true);
    int r = event_parse(&catalog, &rest, event, error);
    if (r < 0)
        return r;
    if (*rest || !*event->tracepoint)
        return config_refuse(key, value, error);
    return 0;
}

const struct config_type config_events = {.set = set_events, .show = show_events};
const struct config_type config_tracepoint = {.set = set_tracepoint, .show = show_event};
