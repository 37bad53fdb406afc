#include "daemon/control/replies.h"

#include "daemon/control/control.h"

json_object *reply_describe_snapshot(const struct snapshot_info *info) {
    json_object *description = json_object_new_object();
    json_set_int(&description, "bytes", (int64_t)info->size_bytes);
    json_set_int(&description, "time_ns", info->time_ns);
    json_set_text(&description, "reason", info->reason);
    json_set_bool(&description, "automatic", info->is_automatic);
    json_set_bool(&description, "kept", info->is_kept);
    if (info->path)
        json_set_text(&description, "path", info->path);
    return description;
}

void reply_with_snapshot(void *call, const struct trigger_result *result) {
    if (result->failure)
        call_fail_with(call, result->failure);
    else
        call_reply(call, reply_describe_snapshot(result->info), result->fd);
}

void reply_with_outcome(void *call, const char *failure) {
    if (failure)
        call_fail_with(call, failure);
    else
        call_reply(call, json_object_new_object(), -1);
}
