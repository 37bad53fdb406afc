#include "client/ctl/show.h"

#include "core/base/text.h"
#include "core/base/units.h"

#include <stdarg.h>

// A shared snapshot can have a thousand reasons.
#define MAX_LINE_BYTES 1024
#define OVERRUNS_SHOWN 3

static uintmax_t number(json_object *object, const char *key) {
    return (uintmax_t)json_get_int(object, key);
}

static struct units_text date(json_object *object, const char *key) {
    struct units_text out = {""};
    struct tm fields;
    if (localtime_r(&(time_t){(time_t)(number(object, key) / NS_PER_SEC)}, &fields))
        strftime(out.text, sizeof out.text, "%F %T", &fields);
    return out;
}

#define TIME(object, key) units_duration(number(object, key)).text
#define SIZE(object, key) units_size(number(object, key)).text

// With LABEL NULL, the line has no column for one.
PRINTF(2, 3) static void show_line(const char *label, const char *format, ...) {
    char text[PATH_MAX + MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (label)
        printf("%10s%s ", label, *label ? ":" : " ");
    text_print(stdout, text);
    putchar('\n');
}

static void show_event(json_object *event) {
    char rate[48] = "";
    if (number(event, "frequency") > 0)
        snprintf(rate, sizeof rate, " at %ju Hz", number(event, "frequency"));
    else if (number(event, "period") > 1)
        snprintf(rate, sizeof rate, ", 1 in %ju", number(event, "period"));
    show_line("Event", "%s%s on %ju CPUs, rings of %s", json_get_text(event, "name"), rate,
              number(event, "cpus"), SIZE(event, "ring_bytes"));
}

static void show_recorder(json_object *reply) {
    json_object *events = json_get(reply, "events", json_type_array);
    json_object *waits = json_get(reply, "waits", json_type_object);
    double capacity_ns = (double)number(reply, "uptime_ns") * (double)number(reply, "cpus");
    show_line("State", "%s, for %s (pid %ju)",
              json_get_bool(reply, "recording") ? "recording" : "NOT recording",
              TIME(reply, "uptime_ns"), number(reply, "pid"));
    for (size_t i = 0; i < json_length(events); i++)
        show_event(json_object_array_get_idx(events, i));
    if (json_get_bool(waits, "enabled"))
        show_line("Waits", "%s or longer, %ju left out", TIME(waits, "threshold_ns"),
                  number(waits, "left_out"));
    else
        show_line("Waits", "off: %s", json_get_text(waits, "why"));
    show_line("History", "%s of %s, %ju samples, %s of %s", TIME(reply, "history_ns"),
              TIME(reply, "history_limit_ns"), number(reply, "samples"),
              SIZE(reply, "history_bytes"), SIZE(reply, "history_limit_bytes"));
    show_line("Cost", "%s of memory, %.3f%% of %ju CPUs since the start",
              SIZE(reply, "memory_bytes"),
              100 * (double)number(reply, "cpu_ns") / MAX(capacity_ns, 1), number(reply, "cpus"));
    show_line("Lost", "%ju samples", number(reply, "lost_samples"));
    if (number(reply, "resolver_restarts") > 0)
        show_line("", "the resolver was replaced %ju times", number(reply, "resolver_restarts"));
    if (number(reply, "log_lines_dropped") > 0)
        show_line("", "%ju lines of the log, which was stuck", number(reply, "log_lines_dropped"));
}

static void show_overruns(json_object *reply) {
    json_object *overruns = json_get(reply, "over_budget", json_type_array);
    size_t count = json_length(overruns);
    for (size_t i = 0; i < MIN(count, OVERRUNS_SHOWN); i++) {
        json_object *overrun = json_object_array_get_idx(overruns, i);
        const char *process = json_get_text(overrun, "process");
        const char *cgroup = json_get_text(overrun, "cgroup");
        char uid[24] = "unknown";
        if (json_get(overrun, "uid", json_type_int))
            snprintf(uid, sizeof uid, "%ju", number(overrun, "uid"));
        show_line(i == 0 ? "Budget" : "",
                  "%.40s exceeded by %.40s (uid %s%s%.200s), %ju refused, last at %s",
                  json_get_text(overrun, "budget"), *process ? process : "[unknown]", uid,
                  *cgroup ? ", " : "", cgroup, number(overrun, "count"),
                  date(overrun, "time_ns").text);
    }
    if (count > OVERRUNS_SHOWN)
        show_line("", "and %zu earlier, which --json lists", count - OVERRUNS_SHOWN);
}

static void show_snapshots(json_object *reply) {
    json_object *last = json_get(reply, "last_snapshot", json_type_object);
    json_object *checkpoint = json_get(reply, "checkpoint", json_type_object);
    show_line("Snapshots", "%ju saved in %s, %ju streamed, %ju failed",
              number(reply, "snapshots_saved"), json_get_text(reply, "directory"),
              number(reply, "snapshots_streamed"), number(reply, "snapshots_failed"));
    if (number(reply, "hooks_failed") > 0)
        show_line("", "OnSnapshot= failed %ju times", number(reply, "hooks_failed"));
    if (last) {
        show_line("Last", "%s (%s)", json_get_text(last, "path"), SIZE(last, "bytes"));
        show_line("", "%s  %.200s", date(last, "time_ns").text, json_get_text(last, "reason"));
    }
    if (*json_get_text(checkpoint, "failure"))
        show_line("Checkpoint", "FAILING: %s", json_get_text(checkpoint, "failure"));
    else if (checkpoint)
        show_line("Checkpoint", "%s",
                  number(checkpoint, "time_ns") ? date(checkpoint, "time_ns").text : "none yet");
}

static void show_rule(json_object *rule) {
    const char *trouble = json_get_text(rule, "trouble");
    show_line("Rule", "%s (%s): %s%s%s", json_get_text(rule, "name"),
              json_get_text(rule, "condition"), json_get_text(rule, "state"), *trouble ? "; " : "",
              trouble);
    if (number(rule, "fired") > 0) {
        show_line("", "fired %ju, held back %ju, last at %s", number(rule, "fired"),
                  number(rule, "held_back"), date(rule, "last_fired_ns").text);
        show_line("", "%s", json_get_text(rule, "last_measurement"));
    }
    json_object *held_back = json_get(rule, "held_back_for", json_type_array);
    for (size_t i = 0; i < MIN(json_length(held_back), OVERRUNS_SHOWN); i++) {
        json_object *entry = json_object_array_get_idx(held_back, i);
        show_line("", "held back %ju for %.200s, last at %s", number(entry, "count"),
                  json_get_text(entry, "who"), date(entry, "last_ns").text);
    }
}

void show_status(json_object *reply) {
    json_object *rules = json_get(reply, "rules", json_type_array);
    show_recorder(reply);
    show_overruns(reply);
    show_snapshots(reply);
    for (size_t i = 0; i < json_length(rules); i++)
        show_rule(json_object_array_get_idx(rules, i));
}

void show_list(json_object *reply) {
    json_object *snapshots = json_get(reply, "snapshots", json_type_array);
    for (size_t i = 0; i < json_length(snapshots); i++) {
        json_object *snapshot = json_object_array_get_idx(snapshots, i);
        show_line(NULL, "%s  %10s  %-4s  %s  %.200s", date(snapshot, "time_ns").text,
                  SIZE(snapshot, "bytes"),
                  json_get_bool(snapshot, "kept")        ? "kept"
                  : json_get_bool(snapshot, "automatic") ? "auto"
                                                         : "",
                  json_get_text(snapshot, "path"), json_get_text(snapshot, "reason"));
    }
}
