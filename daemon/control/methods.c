#include "daemon/control/methods.h"

#include "core/protocol/varlink.h"
#include "daemon/control/folder_calls.h"
#include "daemon/control/parameters.h"
#include "daemon/control/replies.h"
#include "daemon/control/status.h"
#include "daemon/daemon.h"
#include "daemon/interfaces.h"

static void take_snapshot(struct daemon *daemon, struct call *call, json_object *parameters) {
    const char *reason = json_get_text(parameters, "reason");
    struct trigger trigger = {.source = TRIGGER_REQUEST,
                              .time_ns = now_ns(),
                              .last_ns = (uint64_t)json_get_int(parameters, "last_ns"),
                              .after_ns = (uint64_t)json_get_int(parameters, "after_ns"),
                              .is_streamed = json_get_bool(parameters, "stream"),
                              .caller = {.answer = reply_with_snapshot, .context = call}};
    snprintf(trigger.reason, sizeof trigger.reason, "%s", *reason ? reason : "requested");
    if (trigger.after_ns >= daemon->config->recorder.history_ns)
        call_fail_with(call, "after that delay, this moment would be out of the history. Shorten "
                             "it, or raise History=");
    else
        snapshots_trigger(&daemon->snapshots, &trigger);
}

static void report_to_rule(struct daemon *daemon, struct call *call, json_object *parameters) {
    const char *name = json_get_text(parameters, "rule");
    struct rule *rule = rules_find(daemon->rules, name);
    if (!rule || (rule->config.is_enabled && rule->config.kind != RULE_EXTERNAL)) {
        struct error error;
        error_format(&error, "there is no [Trigger %.64s] with External=yes. Add one, and reload",
                     name);
        call_fail_with(call, error.text);
        return;
    }
    struct trigger_caller caller = {.answer = reply_with_snapshot, .context = call};
    if (!rule_report(rule, json_get_text(parameters, "text"), caller))
        call_fail(call, VARLINK_HELD_BACK, "state", rule_state_name(rule));
}

static void add_mark(struct daemon *daemon, struct call *call, json_object *parameters) {
    struct history_note note = {
        .kind = NOTE_MARK, .time_ns = now_ns(), .text = json_get_text(parameters, "text")};
    if (recorder_add_notes(daemon->recorder, &note, 1) < 0) {
        call_fail_with(call, "out of memory");
        return;
    }
    json_object *reply = json_object_new_object();
    json_set_int(&reply, "time_ns", (int64_t)note.time_ns + wall_offset_ns());
    call_reply(call, reply, -1);
}

static void give_status(struct daemon *daemon, struct call *call, json_object *parameters UNUSED) {
    call_reply(call, status_describe(daemon), -1);
}

static void list_snapshots(struct daemon *daemon, struct call *call,
                           json_object *parameters UNUSED) {
    folder_calls_list(&daemon->background, daemon->config->snapshots.directory, call);
}

static void keep_snapshot(struct daemon *daemon, struct call *call, json_object *parameters) {
    bool is_kept = true;
    if (json_get(parameters, "keep", json_type_boolean))
        is_kept = json_get_bool(parameters, "keep");
    folder_calls_keep(&daemon->background, daemon->config->snapshots.directory,
                      json_get_text(parameters, "file"), is_kept, call);
}

static void reload(struct daemon *daemon, struct call *call, json_object *parameters UNUSED) {
    reloader_request(&daemon->reloader, reply_with_outcome, call);
}

static void give_info(struct daemon *daemon UNUSED, struct call *call,
                      json_object *parameters UNUSED) {
    json_object *reply = json_object_new_object(), *interfaces = json_object_new_array();
    json_push(&interfaces, json_new_text(SERVICE_INTERFACE));
    json_push(&interfaces, json_new_text(VARLINK_INTERFACE));
    json_set_text(&reply, "vendor", "profd");
    json_set_text(&reply, "product", "profd");
    json_set_text(&reply, "version", PROFD_VERSION);
    json_set_text(&reply, "url", "man:profd(8)");
    json_set(&reply, "interfaces", interfaces);
    call_reply(call, reply, -1);
}

static const char *description_of(const char *interface) {
    if (streq(interface, VARLINK_INTERFACE))
        return IO_PROFD;
    if (streq(interface, SERVICE_INTERFACE))
        return ORG_VARLINK_SERVICE;
    return NULL;
}

static void describe_interface(struct daemon *daemon UNUSED, struct call *call,
                               json_object *parameters) {
    const char *interface = json_get_text(parameters, "interface");
    if (!description_of(interface)) {
        call_fail(call, SERVICE_INTERFACE ".InterfaceNotFound", "interface", interface);
        return;
    }
    json_object *reply = json_object_new_object();
    json_set_text(&reply, "description", description_of(interface));
    call_reply(call, reply, -1);
}

static const struct method {
    const char *name;
    void (*run)(struct daemon *daemon, struct call *call, json_object *parameters);
    struct parameter parameters[PARAMETERS_MAX];
} methods[] = {
    {.name = VARLINK_INTERFACE ".Snapshot",
     .run = take_snapshot,
     .parameters = {{.name = "reason", .type = json_type_string, .most = TRIGGER_MAX_REASON_BYTES},
                    {.name = "last_ns", .type = json_type_int, .most = INT64_MAX},
                    {.name = "after_ns", .type = json_type_int, .most = VARLINK_MAX_AFTER_NS},
                    {.name = "stream", .type = json_type_boolean}}},
    {.name = VARLINK_INTERFACE ".Trigger",
     .run = report_to_rule,
     .parameters = {{.name = "rule",
                     .type = json_type_string,
                     .most = TRIGGER_MAX_REASON_BYTES,
                     .is_required = true},
                    {.name = "text",
                     .type = json_type_string,
                     .most = TRIGGER_MAX_REASON_BYTES - 64}}},
    {.name = VARLINK_INTERFACE ".Mark",
     .run = add_mark,
     .parameters = {{.name = "text", .type = json_type_string, .most = KIB, .is_required = true}}},
    {.name = VARLINK_INTERFACE ".Keep",
     .run = keep_snapshot,
     .parameters =
         {{.name = "file", .type = json_type_string, .most = PATH_MAX - 1, .is_required = true},
          {.name = "keep", .type = json_type_boolean}}},
    {.name = VARLINK_INTERFACE ".Status", .run = give_status},
    {.name = VARLINK_INTERFACE ".List", .run = list_snapshots},
    {.name = VARLINK_INTERFACE ".Reload", .run = reload},
    {.name = SERVICE_INTERFACE ".GetInfo", .run = give_info},
    {.name = SERVICE_INTERFACE ".GetInterfaceDescription",
     .run = describe_interface,
     .parameters =
         {{.name = "interface", .type = json_type_string, .most = KIB, .is_required = true}}},
};

static void refuse_unknown(struct call *call, const char *method) {
    char interface[256] = "";
    const char *dot = strrchr(method, '.');
    if (dot)
        snprintf(interface, sizeof interface, "%.*s", (int)(dot - method), method);
    if (*interface && !description_of(interface))
        call_fail(call, SERVICE_INTERFACE ".InterfaceNotFound", "interface", interface);
    else
        call_fail(call, SERVICE_INTERFACE ".MethodNotFound", "method", method);
}

void methods_dispatch(void *daemon, struct call *call, const char *name, json_object *parameters) {
    for (const struct method *method = methods; method < methods + ARRAY_SIZE(methods); method++) {
        if (!streq(name, method->name))
            continue;
        if (parameters_check(method->parameters, parameters, call))
            method->run(daemon, call, parameters);
        return;
    }
    refuse_unknown(call, name);
}
