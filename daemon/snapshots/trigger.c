#include "daemon/snapshots/trigger.h"

#include "core/base/buffer.h"

// The joined reasons go to every caller, the log and OnSnapshot=.
#define MAX_JOINED_BYTES (16 * KIB)
// JSON writes a control character as six: \u0001.
#define MAX_ESCAPED_BYTES 6
// The keys, the source and the time of one entry in "reasons".
#define ENTRY_BYTES 80

size_t trigger_header_bytes(const struct trigger *trigger) {
    return ENTRY_BYTES + MAX_ESCAPED_BYTES * strlen(trigger->reason);
}

static json_object *join_reasons(const struct trigger *triggers) {
    CLEANUP(buffer_release) struct buffer joined = {0};
    size_t left_out = 0;
    buffer_printf(&joined, "%s", triggers->reason);
    for (const struct trigger *trigger = triggers->next; trigger; trigger = trigger->next) {
        if (streq(trigger->reason, trigger->prev->reason))
            continue;
        if (joined.size < MAX_JOINED_BYTES)
            buffer_printf(&joined, "; %s", trigger->reason);
        else
            left_out++;
    }
    if (left_out > 0)
        buffer_printf(&joined, "; and %zu more", left_out);
    return joined.failed ? NULL : json_new_text((char *)joined.data);
}

static json_object *list_reasons(const struct trigger *triggers) {
    static const char *const sources[] = {[TRIGGER_REQUEST] = "request",
                                          [TRIGGER_SIGNAL] = "signal",
                                          [TRIGGER_RULE] = "rule",
                                          [TRIGGER_CHECKPOINT] = "checkpoint"};
    json_object *reasons = json_object_new_array();
    for (const struct trigger *trigger = triggers; trigger; trigger = trigger->next) {
        json_object *reason = json_object_new_object();
        json_set_text(&reason, "text", trigger->reason);
        json_set_text(&reason, "source", sources[trigger->source]);
        json_set_int(&reason, "time_ns", (int64_t)trigger->wall_ns);
        json_push(&reasons, reason);
    }
    return reasons;
}

void trigger_describe_all(const struct trigger *triggers, json_object **header) {
    json_set_int(header, "trigger_ns", (int64_t)triggers->wall_ns);
    json_set(header, "reason", join_reasons(triggers));
    json_set(header, "reasons", list_reasons(triggers));
}

static void answer(const struct trigger *trigger, const struct trigger_result *result) {
    if (trigger->caller.answer)
        trigger->caller.answer(trigger->caller.context, result);
}

static void answer_all(struct trigger **triggers, const struct trigger_result *result) {
    for (struct trigger *trigger = TAKE(*triggers), *next; trigger; trigger = next) {
        next = trigger->next;
        answer(trigger, result);
        free(trigger);
    }
}

void trigger_fail(const struct trigger *trigger, const char *failure) {
    answer(trigger, &(struct trigger_result){.failure = failure, .fd = -1});
}

void trigger_succeed_all(struct trigger **triggers, const struct snapshot_info *info, int fd) {
    answer_all(triggers, &(struct trigger_result){.info = info, .fd = fd});
}

void trigger_fail_all(struct trigger **triggers, const char *failure) {
    answer_all(triggers, &(struct trigger_result){.failure = failure, .fd = -1});
}
