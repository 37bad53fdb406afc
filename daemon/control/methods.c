// The methods of io.profd.varlink, and Varlink's own.
#include "daemon/daemon.h"
#include "daemon/interfaces.h"
#include "daemon/snapshots/folder/folder.h"
#include "daemon/snapshots/folder/retention.h"

#define SERVICE_INTERFACE "org.varlink.service"
#define MAX_PARAMETERS 4

static void take_snapshot(struct daemon *daemon, struct call *call, json_object *parameters) {
    const char *reason = json_get_text(parameters, "reason");
    struct trigger trigger = {TRIGGER_REQUEST,
                              .last_ns = (uint64_t)json_get_int(parameters, "last_ns"),
                              .after_ns = (uint64_t)json_get_int(parameters, "after_ns"),
                              .is_streamed = json_get_bool(parameters, "stream"), .call = call};
    snprintf(trigger.reason, sizeof trigger.reason, "%s", *reason ? reason : "requested");
    if (trigger.after_ns > 0 && trigger.after_ns >= daemon->config->recorder.history_ns)
        call_fail_with(call, "after that delay, this moment would be out of the history. Shorten "
                             "it, or raise History=");
    else
        snapshots_trigger(daemon, &trigger);
}

static void report_to_rule(struct daemon *daemon, struct call *call, json_object *parameters) {
    rules_report(daemon->rules, json_get_text(parameters, "rule"),
                 json_get_text(parameters, "text"), call);
}

static void add_mark(struct daemon *daemon, struct call *call, json_object *parameters) {
    struct history_note note = {NOTE_MARK, now_ns(), .text = json_get_text(parameters, "text")};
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

// A call that needs the folder.
struct errand {
    struct chore chore;
    struct call *call;
    json_object *reply;
    char folder[PATH_MAX];
    char file[PATH_MAX];
    bool keep;
};

static int read_list(struct chore *chore, struct error *error) {
    struct errand *errand = CONTAINER_OF(chore, struct errand, chore);
    json_object *list = NULL;
    int r = folder_list(errand->folder, &list, error);
    json_set(&errand->reply, "snapshots", list);
    return r;
}

static int write_mark(struct chore *chore, struct error *error) {
    struct errand *errand = CONTAINER_OF(chore, struct errand, chore);
    return retention_keep(errand->folder, errand->file, errand->keep, error);
}

static void answer_errand(struct chore *chore, int status, const struct error *error) {
    struct errand *errand = CONTAINER_OF(chore, struct errand, chore);
    if (status < 0)
        call_fail_with(errand->call, error->text);
    else
        call_reply(errand->call, TAKE(errand->reply), -1);
}

static void free_errand(struct chore *chore) {
    struct errand *errand = CONTAINER_OF(chore, struct errand, chore);
    json_object_put(errand->reply);
    free(errand);
}

static void start_errand(struct daemon *daemon, struct call *call, json_object *parameters,
                         int (*work)(struct chore *, struct error *)) {
    struct errand *errand = malloc(sizeof *errand);
    if (!errand) {
        call_fail_with(call, "out of memory");
        return;
    }
    *errand = (struct errand){{work, answer_errand, free_errand}, call, json_object_new_object()};
    memcpy(errand->folder, daemon->config->snapshots.directory, sizeof errand->folder);
    snprintf(errand->file, sizeof errand->file, "%s", json_get_text(parameters, "file"));
    errand->keep =
        !json_get(parameters, "keep", json_type_boolean) || json_get_bool(parameters, "keep");
    chore_start(&daemon->errands, &errand->chore);
}

static void list_snapshots(struct daemon *daemon, struct call *call, json_object *parameters) {
    start_errand(daemon, call, parameters, read_list);
}

static void keep_snapshot(struct daemon *daemon, struct call *call, json_object *parameters) {
    start_errand(daemon, call, parameters, write_mark);
}

static void reload(struct daemon *daemon, struct call *call, json_object *parameters UNUSED) {
    struct error error;
    if (daemon_reload(daemon, &error) < 0)
        call_fail_with(call, error.text);
    else
        call_reply(call, json_object_new_object(), -1);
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
    return streq(interface, VARLINK_INTERFACE)   ? IO_PROFD
           : streq(interface, SERVICE_INTERFACE) ? ORG_VARLINK_SERVICE
                                                 : NULL;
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

struct parameter {
    const char *name;
    json_type type;
    uint64_t most; // A number's value, or a string's length.
    bool is_required;
};

static const struct method {
    const char *name;
    void (*run)(struct daemon *daemon, struct call *call, json_object *parameters);
    struct parameter parameters[MAX_PARAMETERS];
} methods[] = {
    {VARLINK_INTERFACE ".Snapshot",
     take_snapshot,
     {{"reason", json_type_string, TRIGGER_MAX_REASON_BYTES},
      {"last_ns", json_type_int, INT64_MAX},
      {"after_ns", json_type_int, VARLINK_MAX_AFTER_NS},
      {"stream", json_type_boolean}}},
    {VARLINK_INTERFACE ".Trigger",
     report_to_rule,
     {{"rule", json_type_string, TRIGGER_MAX_REASON_BYTES, true},
      {"text", json_type_string, TRIGGER_MAX_REASON_BYTES - 64}}},
    {VARLINK_INTERFACE ".Mark", add_mark, {{"text", json_type_string, KIB, true}}},
    {VARLINK_INTERFACE ".Keep",
     keep_snapshot,
     {{"file", json_type_string, PATH_MAX - 1, true}, {"keep", json_type_boolean}}},
    {VARLINK_INTERFACE ".Status", give_status},
    {VARLINK_INTERFACE ".List", list_snapshots},
    {VARLINK_INTERFACE ".Reload", reload},
    {SERVICE_INTERFACE ".GetInfo", give_info},
    {SERVICE_INTERFACE ".GetInterfaceDescription",
     describe_interface,
     {{"interface", json_type_string, KIB, true}}},
};

static bool is_valid(const struct parameter *parameter, json_object *value) {
    if (!value)
        return !parameter->is_required;
    if (!json_object_is_type(value, parameter->type))
        return false;
    if (parameter->type == json_type_string)
        return strlen(json_object_get_string(value)) == (size_t)json_object_get_string_len(value);
    return parameter->type != json_type_int ||
           (uint64_t)json_object_get_int64(value) <= parameter->most;
}

static bool is_known(const struct method *method, const char *name) {
    for (size_t i = 0; i < MAX_PARAMETERS && method->parameters[i].name; i++)
        if (streq(method->parameters[i].name, name))
            return true;
    return false;
}

// Fails the call unless its parameters are right.
static bool check(const struct method *method, struct call *call, json_object *parameters) {
    const char *wrong = NULL;
    struct error error;
    for (size_t i = 0; i < MAX_PARAMETERS && method->parameters[i].name && !wrong; i++) {
        const struct parameter *parameter = &method->parameters[i];
        if (strlen(json_get_text(parameters, parameter->name)) > parameter->most &&
            parameter->type == json_type_string) {
            error_format(&error, "the %s is longer than %ju bytes. Shorten it", parameter->name,
                         (uintmax_t)parameter->most);
            call_fail_with(call, error.text);
            return false;
        }
        if (!is_valid(parameter, json_object_object_get(parameters, parameter->name)))
            wrong = parameter->name;
    }
    if (parameters && !wrong) {
        json_object_object_foreach (parameters, name, value)
            if (value && !is_known(method, name))
                wrong = name;
    }
    if (wrong)
        call_fail(call, SERVICE_INTERFACE ".InvalidParameter", "parameter", wrong);
    return !wrong;
}

void methods_dispatch(void *daemon, struct call *call, const char *name, json_object *parameters) {
    for (const struct method *method = methods; method < methods + ARRAY_SIZE(methods); method++) {
        if (streq(name, method->name)) {
            if (check(method, call, parameters))
                method->run(daemon, call, parameters);
            return;
        }
    }
    char interface[256];
    const char *dot = strrchr(name, '.') ?: name;
    snprintf(interface, sizeof interface, "%.*s", (int)(dot - name), name);
    if (*interface && !description_of(interface))
        call_fail(call, SERVICE_INTERFACE ".InterfaceNotFound", "interface", interface);
    else
        call_fail(call, SERVICE_INTERFACE ".MethodNotFound", "method", name);
}
