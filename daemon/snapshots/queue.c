#include "daemon/snapshots/queue.h"

#include "core/base/hash.h"

static size_t *count_of(struct trigger_queue *queue, const struct trigger *trigger) {
    return trigger->source == TRIGGER_RULE ? &queue->automatic_count : &queue->requested_count;
}

int queue_add(struct trigger_queue *queue, const struct trigger *trigger) {
    size_t *count = count_of(queue, trigger);
    if (*count == QUEUE_MAX_TRIGGERS)
        return -EBUSY;
    struct trigger *copy = malloc(sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = *trigger;
    DL_APPEND(queue->waiting, copy);
    (*count)++;
    return 0;
}

static uint64_t due_ns(const struct trigger *trigger) {
    return trigger->time_ns + trigger->after_ns;
}

// A rule never shares a person's file, which would get it past the limits on automatic ones.
static bool can_share(const struct trigger *a, const struct trigger *b) {
    bool has_same_span =
        a->last_ns == b->last_ns && (a->last_ns == 0 || a->after_ns == b->after_ns);
    return has_same_span && a->is_streamed == b->is_streamed &&
           (a->source == TRIGGER_RULE) == (b->source == TRIGGER_RULE);
}

struct trigger *queue_take_due(struct trigger_queue *queue, uint64_t time_ns, bool only_streamed) {
    struct trigger *taken = NULL, *trigger, *next;
    size_t header_bytes = 0;
    DL_FOREACH_SAFE (queue->waiting, trigger, next) {
        if (due_ns(trigger) > time_ns || (only_streamed && !trigger->is_streamed))
            continue;
        if (taken && !can_share(taken, trigger))
            continue;
        header_bytes += trigger_header_bytes(trigger);
        if (header_bytes > TRIGGER_HEADER_BUDGET_BYTES)
            break;
        DL_DELETE(queue->waiting, trigger);
        DL_APPEND(taken, trigger);
        (*count_of(queue, trigger))--;
    }
    return taken;
}

uint64_t queue_next_due_ns(const struct trigger_queue *queue, uint64_t time_ns) {
    uint64_t next_ns = UINT64_MAX;
    for (const struct trigger *trigger = queue->waiting; trigger; trigger = trigger->next)
        if (due_ns(trigger) > time_ns)
            next_ns = MIN(next_ns, due_ns(trigger));
    return next_ns;
}
