#include "daemon/control/status.h"

#include "core/base/text.h"
#include "core/perf/ring.h"
#include "core/process/procfs.h"
#include "daemon/base/log.h"
#include "daemon/control/replies.h"
#include "daemon/daemon.h"
#include "daemon/sources/waits/waits.h"

#include <fcntl.h>
#include <sys/resource.h>

struct costs {
    uint64_t memory_bytes;
    uint64_t cpu_ns;
};

// Shared memory is the daemon's, though the resolver maps it too.
static void add_process(struct costs *costs, int proc_fd, pid_t pid) {
    CLEANUP(buffer_release) struct buffer text = {0};
    struct timespec used;
    clockid_t clock;
    if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0)
        costs->cpu_ns += timespec_ns(used);
    if (procfs_read(proc_fd, (uint32_t)pid, 0, "status", &text) < 0)
        return;
    costs->memory_bytes += text_number_after((char *)text.data, "\nRssAnon:") * KIB;
    if (pid == getpid())
        costs->memory_bytes += text_number_after((char *)text.data, "\nRssShmem:") * KIB;
}

static void add_children(struct costs *costs, int proc_fd) {
    CLEANUP(buffer_release) struct buffer threads = {0}, text = {0};
    struct rusage ended;
    (void)procfs_list(proc_fd, (uint32_t)getpid(), &threads);
    for (size_t i = 0; i < threads.size / sizeof(uint32_t); i++) {
        if (procfs_read(proc_fd, (uint32_t)getpid(), ((uint32_t *)threads.data)[i], "children",
                        &text) < 0)
            continue;
        pid_t child;
        for (char *at = (char *)text.data; (child = (pid_t)strtol(at, &at, 10)) > 0;)
            add_process(costs, proc_fd, child);
    }
    if (getrusage(RUSAGE_CHILDREN, &ended) == 0)
        costs->cpu_ns += (uint64_t)(ended.ru_utime.tv_sec + ended.ru_stime.tv_sec) * NS_PER_SEC +
                         (uint64_t)(ended.ru_utime.tv_usec + ended.ru_stime.tv_usec) * NS_PER_US;
}

static void describe_costs(const struct daemon *daemon, const struct recorder_status *recorder,
                           json_object **status) {
    CLEANUP(closep) int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    struct costs costs = {0};
    struct stat store;
    add_process(&costs, proc_fd, getpid());
    add_children(&costs, proc_fd);
    if (fstat(recorder_store_fd(daemon->recorder), &store) == 0)
        costs.memory_bytes += (uint64_t)store.st_blocks * S_BLKSIZE;
    for (size_t i = 0; i < recorder->feed_count; i++)
        costs.memory_bytes += recorder->feeds[i].ring_bytes * (size_t)recorder->feeds[i].cpus;
    json_set_int(status, "memory_bytes", (int64_t)costs.memory_bytes);
    json_set_int(status, "cpu_ns", (int64_t)costs.cpu_ns);
    json_set_int(status, "cpus", sysconf(_SC_NPROCESSORS_ONLN));
}

static json_object *describe_event(const struct feed_status *feed) {
    json_object *event = json_object_new_object();
    json_set_text(&event, "name", feed->name);
    json_set_int(&event, "frequency", (int64_t)feed->frequency);
    json_set_int(&event, "period", (int64_t)feed->period);
    json_set_int(&event, "cpus", feed->cpus);
    json_set_int(&event, "ring_bytes", (int64_t)feed->ring_bytes);
    json_set_int(&event, "lost_samples", (int64_t)feed->lost_samples);
    return event;
}

static void describe_feeds(const struct daemon *daemon, const struct recorder_status *recorder,
                           json_object **status) {
    struct waits_status waits = waits_read_status(recorder_source(daemon->recorder, &source_waits));
    json_object *waits_object = waits_describe(&waits);
    json_object *events = json_object_new_array();
    for (size_t i = 0; i < recorder->feed_count; i++) {
        const struct feed_status *feed = &recorder->feeds[i];
        if (feed->kind != STREAM_WAITS) {
            json_push(&events, describe_event(feed));
            continue;
        }
        json_set_int(&waits_object, "left_out", (int64_t)feed->lost_samples);
        json_set_bool(&waits_object, "naming_wakers", waits.is_naming_wakers);
    }
    json_set(status, "events", events);
    json_set(status, "waits", waits_object);
}

static json_object *describe_overruns(const struct overrun_list *overruns) {
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < overruns->count; i++) {
        const struct overrun *overrun = &overruns->entries[i];
        json_object *entry = json_object_new_object();
        json_set_text(&entry, "budget", overrun->budget);
        overrun_describe_tenant(overrun, &entry);
        json_set_int(&entry, "count", (int64_t)overrun->count);
        json_set_int(&entry, "time_ns", (int64_t)overrun->last_ns + wall_offset_ns());
        json_push(&list, entry);
    }
    return list;
}

static void describe_recorder(const struct daemon *daemon, json_object **status) {
    struct recorder_status recorder;
    recorder_read_status(daemon->recorder, &recorder);
    // A daemon that can't record does not start, and no reload stops it.
    json_set_bool(status, "recording", true);
    json_set_text(status, "state", ring_state_name(RING_RUNNING));
    describe_feeds(daemon, &recorder, status);
    json_set_int(status, "history_ns", (int64_t)recorder.history_ns);
    json_set_int(status, "history_limit_ns", (int64_t)recorder.limits.age_ns);
    json_set_int(status, "history_bytes", (int64_t)recorder.history_bytes);
    json_set_int(status, "history_limit_bytes", (int64_t)recorder.limits.size_bytes);
    json_set_int(status, "samples", (int64_t)recorder.samples);
    json_set_int(status, "lost_samples", (int64_t)recorder.lost_samples);
    json_set_int(status, "processes", (int64_t)recorder.processes);
    json_set_int(status, "resolver_restarts", (int64_t)recorder.resolver_restarts);
    json_set(status, "over_budget", describe_overruns(&recorder.overruns));
    describe_costs(daemon, &recorder, status);
}

static json_object *describe_checkpoints(const struct checkpoints *checkpoints) {
    json_object *description = json_object_new_object();
    if (checkpoints->written_ns != 0)
        json_set_int(&description, "time_ns", (int64_t)checkpoints->written_ns);
    if (*checkpoints->failure.text)
        json_set_text(&description, "failure", checkpoints->failure.text);
    return description;
}

static json_object *describe_held_back(const struct rule_record *record) {
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < RULE_MAX_HELD_BACK && record->held_back[i].count > 0; i++) {
        json_object *entry = json_object_new_object();
        json_set_text(&entry, "who", record->held_back[i].who);
        json_set_int(&entry, "count", (int64_t)record->held_back[i].count);
        json_set_int(&entry, "last_ns", (int64_t)record->held_back[i].last_wall_ns);
        json_push(&list, entry);
    }
    return list;
}

static json_object *describe_rule(const struct rule *rule) {
    CLEANUP(buffer_release) struct buffer condition = {0};
    const struct rule_record *record = &rule->record;
    uint64_t fired_count = gate_fired_count(&rule->gate);
    json_object *description = json_object_new_object();
    rule_config_show_condition(&rule->config, &condition);
    json_set_text(&description, "name", rule->config.name);
    json_set_text(&description, "condition", condition.failed ? "" : (char *)condition.data);
    json_set_text(&description, "state", rule_state_name(rule));
    json_set_int(&description, "fired", (int64_t)fired_count);
    json_set_int(&description, "held_back", (int64_t)record->held_back_count);
    json_set(&description, "held_back_for", describe_held_back(record));
    if (fired_count > 0) {
        json_set_int(&description, "last_fired_ns", (int64_t)record->fired_wall_ns);
        json_set_text(&description, "last_measurement", record->measurement);
    }
    if (*rule->trouble)
        json_set_text(&description, "trouble", rule->trouble);
    return description;
}

static json_object *describe_rules(const struct rules *rules) {
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < rules->count; i++)
        json_push(&list, describe_rule(&rules->list[i]));
    return list;
}

json_object *status_describe(const struct daemon *daemon) {
    const struct snapshots *snapshots = &daemon->snapshots;
    json_object *status = json_object_new_object();
    describe_recorder(daemon, &status);
    json_set_int(&status, "pid", getpid());
    json_set_text(&status, "version", PROFD_VERSION);
    json_set_int(&status, "uptime_ns", (int64_t)(now_ns() - daemon->started_ns));
    json_set_text(&status, "directory", daemon->config->snapshots.directory);
    json_set_int(&status, "snapshots_saved", (int64_t)snapshots->saved_count);
    json_set_int(&status, "snapshots_streamed", (int64_t)snapshots->streamed_count);
    json_set_int(&status, "snapshots_failed", (int64_t)snapshots->failed_count);
    if (snapshots->last_saved)
        json_set(&status, "last_snapshot", reply_describe_snapshot(snapshots->last_saved));
    json_set_int(&status, "hooks_failed", (int64_t)daemon->hooks.failed_count);
    json_set_int(&status, "log_lines_dropped", (int64_t)log_dropped_lines());
    if (daemon->config->snapshots.checkpoint_ns != 0)
        json_set(&status, "checkpoint", describe_checkpoints(&daemon->checkpoints));
    json_set(&status, "rules", describe_rules(daemon->rules));
    return status;
}
