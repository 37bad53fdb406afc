// The status in Prometheus's text format.
#include "client/ctl/show.h"
#include "core/base/table.h"
#include "core/base/text.h"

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

// These have a series for each tenant and budget, of which the daemon lists the latest few.
#define MAX_OVERRUNS 32
static const struct metric overrun_metrics[] = {
    {.name = "over_budget_refusals_total",
     .key = "count",
     .help = "Times that a tenant was refused, having used up its share of a budget."},
    {.name = "over_budget_last_timestamp_seconds",
     .key = "time_ns",
     .help = "When a tenant was last refused."},
};

static void show_heading(const struct metric *metric) {
    printf("# HELP profd_%s %s\n# TYPE profd_%s %s\n", metric->name, metric->help, metric->name,
           ends_with(metric->name, "_total") ? "counter" : "gauge");
}

static void show_value(const struct metric *metric, uintmax_t number) {
    if (ends_with(metric->key, "_ns"))
        printf(" %ju.%03ju\n", number / NS_PER_SEC, number / NS_PER_MS % 1000);
    else
        printf(" %ju\n", number);
}

// A rule's name has no character that needs escaping.
static void show_sample(const struct metric *metric, json_object *object, bool *has_heading) {
    json_object *value = json_get(object, metric->key, json_type_int)
                             ?: json_get(object, metric->key, json_type_boolean);
    const char *rule = json_get_text(object, "name");
    uintmax_t number = (uintmax_t)json_object_get_int64(value);
    if (!value && metric != metrics)
        return;
    if (!*has_heading)
        show_heading(metric);
    *has_heading = true;
    printf("profd_%s", metric->name);
    if (*rule)
        printf("{rule=\"%s\"}", rule);
    show_value(metric, number);
}

// TEXT is a stranger's. Its printable form is UTF-8 without line ends, as a label must be.
static void put_label(struct buffer *out, const char *name, const char *text) {
    CLEANUP(buffer_release) struct buffer printable = {0};
    text_put_printable(&printable, text);
    buffer_printf(out, "%s%s=\"", out->size > 0 ? "," : "", name);
    for (size_t i = 0; i < printable.size; i++) {
        if (printable.data[i] == '\\' || printable.data[i] == '"')
            buffer_put(out, "\\", 1);
        buffer_put(out, &printable.data[i], 1);
    }
    buffer_printf(out, "\"");
    out->failed |= printable.failed;
}

// The row of LABELS for an entry's tenant and budget, or -ENOMEM. The process is no label: it
// changes with each refusal.
static int intern_labels(struct strings *labels, json_object *overrun) {
    CLEANUP(buffer_release) struct buffer text = {0};
    json_object *uid = json_get(overrun, "uid", json_type_int);
    put_label(&text, "budget", json_get_text(overrun, "budget"));
    put_label(&text, "uid", uid ? json_object_get_string(uid) : "");
    put_label(&text, "cgroup", json_get_text(overrun, "cgroup"));
    return text.failed ? -ENOMEM : strings_intern(labels, (const char *)text.data);
}

// Two series with the same labels would spoil the whole scrape, so such entries are merged.
static void show_overruns(const struct metric *metric, json_object *overruns) {
    CLEANUP(strings_release) struct strings labels = {0};
    uintmax_t values[MAX_OVERRUNS] = {0};
    for (size_t i = 0; i < MIN(json_length(overruns), MAX_OVERRUNS); i++) {
        json_object *overrun = json_object_array_get_idx(overruns, i);
        uintmax_t value = (uintmax_t)json_get_int(overrun, metric->key);
        int row = intern_labels(&labels, overrun);
        if (row < 0)
            return;
        values[row] =
            ends_with(metric->name, "_total") ? values[row] + value : MAX(values[row], value);
    }
    if (labels.count > 0)
        show_heading(metric);
    for (uint32_t i = 0; i < labels.count; i++) {
        printf("profd_%s{%s}", metric->name, strings_get(&labels, i));
        show_value(metric, values[i]);
    }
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
    for (size_t i = 0; i < ARRAY_SIZE(overrun_metrics); i++)
        show_overruns(&overrun_metrics[i], json_get(reply, "over_budget", json_type_array));
}
