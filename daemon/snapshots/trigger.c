#include "daemon/snapshots/trigger.h"

#include "core/base/buffer.h"

void trigger_describe_all(const struct trigger *triggers, json_object **header) {
    static const char *const sources[] = {[TRIGGER_REQUEST] = "request",
                                          [TRIGGER_SIGNAL] = "signal",
                                          [TRIGGER_RULE] = "rule",
                                          [TRIGGER_CHECKPOINT] = "checkpoint"};
    CLEANUP(buffer_release) struct buffer joined = {0};
    json_object *reasons = json_object_new_array();
    json_set_int(header, "trigger_ns", (int64_t)triggers->wall_ns);
    buffer_printf(&joined, "%s", triggers->reason);
    for (const struct trigger *trigger = triggers; trigger; trigger = trigger->next) {
        json_object *reason = json_object_new_object();
        json_set_text(&reason, "text", trigger->reason);
        json_set_text(&reason, "source", sources[trigger->source]);
        json_set_int(&reason, "time_ns", (int64_t)trigger->wall_ns);
        json_push(&reasons, reason);
        if (trigger != triggers && !streq(trigger->reason, trigger->prev->reason))
            buffer_printf(&joined, "; %s", trigger->reason);
    }
    json_set(header, "reason", joined.failed ? NULL : json_new_text((char *)joined.data));
    json_set(header, "reasons", reasons);
}

void trigger_answer_all(struct trigger **triggers, json_object *reply, int fd,
                        const char *message) {
    for (struct trigger *trigger = TAKE(*triggers), *next; trigger; trigger = next) {
        next = trigger->next;
        if (trigger->call && reply)
            call_reply(trigger->call, json_object_get(reply), fd);
        else if (trigger->call)
            call_fail_with(trigger->call, message);
        free(trigger);
    }
}
