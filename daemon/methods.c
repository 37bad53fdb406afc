// The methods of the Varlink interface.
#include "core/protocol/varlink.h"
#include "daemon/daemon.h"
#include "daemon/folder.h"

// Whether the parameter is absent, null or of this type.
static bool is_optional(json_object *parameters, const char *name, json_type type) {
    json_object *value = parameters ? json_object_object_get(parameters, name) : NULL;
    return !value || json_object_is_type(value, type);
}

static void take_snapshot(struct daemon *daemon, struct call *call, json_object *parameters) {
    const char *reason = json_get_text(parameters, "reason");
    int64_t last_ns = json_get_int(parameters, "last_ns");
    if (!is_optional(parameters, "reason", json_type_string)) {
        call_fail_parameter(call, "reason");
    } else if (!is_optional(parameters, "last_ns", json_type_int) || last_ns < 0) {
        call_fail_parameter(call, "last_ns");
    } else if (strlen(reason) > TRIGGER_MAX_REASON_BYTES) {
        call_fail_with(call, "the reason is longer than 1024 bytes. Shorten it");
    } else {
        struct trigger trigger = {.source = "request", .last_ns = (uint64_t)last_ns, .call = call};
        snprintf(trigger.reason, sizeof trigger.reason, "%s", *reason ? reason : "requested");
        snapshots_trigger(daemon, &trigger);
    }
}

static void give_status(struct daemon *daemon, struct call *call, json_object *parameters UNUSED) {
    json_object *status = json_object_new_object();
    recorder_describe(daemon->recorder, &status);
    json_set_int(&status, "pid", getpid());
    json_set_text(&status, "version", PROFD_VERSION);
    json_set_int(&status, "snapshots_saved", (int64_t)daemon->snapshots.saved);
    json_set_int(&status, "snapshots_failed", (int64_t)daemon->snapshots.failed);
    if (daemon->snapshots.last)
        json_set(&status, "last_snapshot", json_object_get(daemon->snapshots.last));
    call_reply(call, status, -1);
}

struct listing {
    struct chore chore;
    struct call *call;
    json_object *list;
    char folder[PATH_MAX];
};

static int read_listing(struct chore *chore, struct error *error) {
    struct listing *listing = CONTAINER_OF(chore, struct listing, chore);
    return folder_list(listing->folder, &listing->list, error);
}

static void send_listing(struct chore *chore, int status, const struct error *error) {
    struct listing *listing = CONTAINER_OF(chore, struct listing, chore);
    if (status < 0) {
        call_fail_with(listing->call, error->text);
        return;
    }
    json_object *reply = json_object_new_object();
    json_set(&reply, "snapshots", TAKE(listing->list));
    call_reply(listing->call, reply, -1);
}

static void free_listing(struct chore *chore) {
    struct listing *listing = CONTAINER_OF(chore, struct listing, chore);
    json_object_put(listing->list);
    free(listing);
}

static void list_snapshots(struct daemon *daemon, struct call *call,
                           json_object *parameters UNUSED) {
    struct listing *listing = malloc(sizeof *listing);
    if (!listing) {
        call_fail_with(call, "out of memory");
        return;
    }
    *listing = (struct listing){{read_listing, send_listing, free_listing}, call};
    memcpy(listing->folder, daemon->config->snapshots.directory, sizeof listing->folder);
    chore_start(&daemon->chores, &listing->chore);
}

static void reload(struct daemon *daemon, struct call *call, json_object *parameters UNUSED) {
    struct error error;
    if (daemon_reload(daemon, &error) < 0)
        call_fail_with(call, error.text);
    else
        call_reply(call, json_object_new_object(), -1);
}

static const struct {
    const char *name;
    void (*run)(struct daemon *daemon, struct call *call, json_object *parameters);
} methods[] = {
    {VARLINK_INTERFACE ".Snapshot", take_snapshot},
    {VARLINK_INTERFACE ".Status", give_status},
    {VARLINK_INTERFACE ".List", list_snapshots},
    {VARLINK_INTERFACE ".Reload", reload},
};

void methods_dispatch(void *daemon, struct call *call, const char *method,
                      json_object *parameters) {
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        if (streq(method, methods[i].name)) {
            methods[i].run(daemon, call, parameters);
            return;
        }
    }
    json_object *details = json_object_new_object();
    json_set_text(&details, "method", method);
    call_fail(call, "org.varlink.service.MethodNotFound", details);
}
