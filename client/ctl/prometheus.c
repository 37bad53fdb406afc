// The status in Prometheus's text format.
#include "client/ctl/show.h"

struct metric {
    const char *name;   // A counter's ends in _total.
    const char *parent; // The object or the array of named objects that has the key, or NULL.
    const char *key;    // Nanoseconds become seconds.
    const char *help;
};

static const struct metric metrics[] = {
    {"recording", NULL, "recording", "Whether profd answers and is recording."},
    {"uptime_seconds", NULL, "uptime_ns", "Time since profd started."},
    {"history_seconds", NULL, "history_ns", "How far back a snapshot would reach."},
    {"history_limit_seconds", NULL, "history_limit_ns", "The setting History."},
    {"history_bytes", NULL, "history_bytes", "Size of the history."},
    {"history_limit_bytes", NULL, "history_limit_bytes", "The setting HistorySize."},
    {"history_samples", NULL, "samples", "Samples in the history."},
    {"memory_bytes", NULL, "memory_bytes", "Rings, history and private memory."},
    {"cpu_seconds_total", NULL, "cpu_ns", "CPU time of profd and its children."},
    {"lost_samples_total", NULL, "lost_samples", "Samples that were lost."},
    {"resolver_restarts_total", NULL, "resolver_restarts", "Times the resolver was replaced."},
    {"waits_enabled", "waits", "enabled", "Whether long waits are recorded."},
    {"snapshots_saved_total", NULL, "snapshots_saved", "Snapshots saved in the folder."},
    {"snapshots_streamed_total", NULL, "snapshots_streamed", "Snapshots handed to clients."},
    {"snapshots_failed_total", NULL, "snapshots_failed", "Snapshots that could not be made."},
    {"hooks_failed_total", NULL, "hooks_failed", "Failed runs of the OnSnapshot program."},
    {"last_snapshot_timestamp_seconds", "last_snapshot", "time_ns", "Time of the last snapshot."},
    {"checkpoint_timestamp_seconds", "checkpoint", "time_ns", "End of the history on disk."},
    {"rule_fired_total", "rules", "fired", "Times that a rule has fired."},
    {"rule_held_back_total", "rules", "held_back", "Times that its limits have stopped a rule."},
    {"rule_last_fired_timestamp_seconds", "rules", "last_fired_ns", "When a rule last fired."},
};

// A rule's name has no character that needs escaping.
static void show_sample(const struct metric *metric, json_object *object, bool *has_heading) {
    json_object *value = json_get(object, metric->key, json_type_int)
                             ?: json_get(object, metric->key, json_type_boolean);
    const char *rule = json_get_text(object, "name");
    uintmax_t number = (uintmax_t)json_object_get_int64(value);
    if (!value && metric != metrics)
        return;
    if (!*has_heading)
        printf("# HELP profd_%s %s\n# TYPE profd_%s %s\n", metric->name, metric->help, metric->name,
               ends_with(metric->name, "_total") ? "counter" : "gauge");
    *has_heading = true;
    printf("profd_%s", metric->name);
    if (*rule)
        printf("{rule=\"%s\"}", rule);
    if (ends_with(metric->key, "_ns"))
        printf(" %ju.%03ju\n", number / NS_PER_SEC, number / NS_PER_MS % 1000);
    else
        printf(" %ju\n", number);
}

void show_prometheus(json_object *reply) {
    for (const struct metric *metric = metrics; metric < metrics + ARRAY_SIZE(metrics); metric++) {
        json_object *list =
            metric->parent ? json_get(reply, metric->parent, json_type_array) : NULL;
        bool has_heading = false;
        for (size_t i = 0; i < json_length(list); i++)
            show_sample(metric, json_object_array_get_idx(list, i), &has_heading);
        if (!list)
            show_sample(metric,
                        metric->parent ? json_get(reply, metric->parent, json_type_object) : reply,
                        &has_heading);
    }
}
