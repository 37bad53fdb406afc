#include "daemon/snapshots.h"

#include "core/base/hash.h"
#include "core/base/units.h"
#include "core/format/snapshot.h"
#include "daemon/daemon.h"
#include "daemon/folder.h"
#include "daemon/log.h"

#define MAX_WAITING 1024

struct making {
    struct daemon *daemon;
    struct trigger *triggers;
    struct capture capture;
    struct chore chore;
    char folder[PATH_MAX];
    char path[PATH_MAX];
    uint64_t wall_ns;
    struct buffer head;
};

static void start_next(struct daemon *daemon);

// With REPLY NULL, fails them with MESSAGE.
static void answer_all(struct trigger **triggers, json_object *reply, const char *message) {
    struct trigger *trigger, *next;
    DL_FOREACH_SAFE (TAKE(*triggers), trigger, next) {
        if (trigger->call && reply)
            call_reply(trigger->call, json_object_get(reply), -1);
        else if (trigger->call)
            call_fail_with(trigger->call, message);
        free(trigger);
    }
}

static void free_making(struct making *making) {
    capture_release(&making->capture);
    buffer_release(&making->head);
    free(making);
}

static void destroy(struct chore *chore) {
    free_making(CONTAINER_OF(chore, struct making, chore));
}

static json_object *describe(const struct making *making) {
    json_object *reply = json_object_new_object(), *header = making->capture.header;
    json_set_text(&reply, "path", making->path);
    json_set_int(&reply, "bytes", (int64_t)(making->head.size + making->capture.chunks.size));
    json_set_int(&reply, "time_ns", (int64_t)making->wall_ns);
    json_set_text(&reply, "reason", json_get_text(header, "reason"));
    return reply;
}

static void finish(struct chore *chore, int status, const struct error *error) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    struct snapshots *snapshots = &making->daemon->snapshots;
    if (status < 0) {
        snapshots->failed++;
        log_error("%s", error->text);
        answer_all(&making->triggers, NULL, error->text);
    } else {
        snapshots->saved++;
        json_object_put(snapshots->last);
        snapshots->last = describe(making);
        answer_all(&making->triggers, snapshots->last,
                   "the snapshot was saved, but memory ran out");
        log_info("saved %s (%s): %s", making->path,
                 units_size((uint64_t)json_get_int(snapshots->last, "bytes")).text,
                 json_get_text(snapshots->last, "reason"));
    }
    snapshots->is_busy = false;
    start_next(making->daemon);
}

static int save(struct chore *chore, struct error *error) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    const struct buffer *chunks = &making->capture.chunks;
    int r = snapshot_put_header(&making->head, making->capture.header, chunks->data, chunks->size);
    if (r < 0)
        return error_set(error, r, "can't make a snapshot: %s", strerror(-r));
    return folder_save(making->folder, making->wall_ns, &making->head, chunks, making->path, error);
}

static void add_reasons(json_object **header, const struct trigger *triggers) {
    CLEANUP(buffer_release) struct buffer joined = {0};
    json_object *reasons = json_object_new_array();
    int64_t offset_ns = wall_offset_ns();
    const struct trigger *trigger;
    buffer_printf(&joined, "%s", triggers->reason);
    DL_FOREACH (triggers, trigger) {
        json_object *reason = json_object_new_object();
        json_set_text(&reason, "text", trigger->reason);
        json_set_text(&reason, "source", trigger->source);
        json_set_int(&reason, "time_ns", (int64_t)trigger->time_ns + offset_ns);
        json_push(&reasons, reason);
        if (trigger != triggers && !streq(trigger->reason, trigger->prev->reason))
            buffer_printf(&joined, "; %s", trigger->reason);
    }
    json_set(header, "reason", joined.failed ? NULL : json_new_text((char *)joined.data));
    json_set(header, "reasons", reasons);
    json_set_int(header, "trigger_ns", (int64_t)triggers->time_ns + offset_ns);
}

static void abandon(struct making *making, int code) {
    struct error error;
    error_format(&error, "can't make a snapshot: %s", strerror(-code));
    finish(&making->chore, code, &error);
    free_making(making);
}

static void on_captured(struct task *task) {
    struct making *making = CONTAINER_OF(task, struct making, capture.task);
    add_reasons(&making->capture.header, making->triggers);
    making->wall_ns = (uint64_t)json_get_int(making->capture.header, "trigger_ns");
    memcpy(making->folder, making->daemon->config->snapshots.directory, sizeof making->folder);
    if (making->capture.status < 0 || !making->capture.header)
        abandon(making, making->capture.status ?: -ENOMEM);
    else
        chore_start(&making->daemon->chores, &making->chore);
}

static void start_next(struct daemon *daemon) {
    struct snapshots *snapshots = &daemon->snapshots;
    if (snapshots->is_busy || !snapshots->waiting)
        return;
    struct making *making = calloc(1, sizeof *making);
    if (!making) {
        log_error("can't make a snapshot: out of memory");
        answer_all(&snapshots->waiting, NULL, "can't make a snapshot: out of memory");
        snapshots->waiting_count = 0;
        return;
    }
    uint64_t last_ns = snapshots->waiting->last_ns, time_ns = snapshots->waiting->time_ns;
    struct trigger *trigger, *next;
    DL_FOREACH_SAFE (snapshots->waiting, trigger, next) {
        if (trigger->last_ns == last_ns) {
            DL_DELETE(snapshots->waiting, trigger);
            DL_APPEND(making->triggers, trigger);
            snapshots->waiting_count--;
        }
    }
    making->daemon = daemon;
    making->chore = (struct chore){save, finish, destroy};
    making->capture.done = on_captured;
    making->capture.since_ns = last_ns == 0 ? 0 : time_ns - MIN(time_ns, last_ns);
    snapshots->is_busy = true;
    int r = recorder_capture(daemon->recorder, &making->capture);
    if (r < 0)
        abandon(making, r);
}

void snapshots_trigger(struct daemon *daemon, const struct trigger *trigger) {
    struct snapshots *snapshots = &daemon->snapshots;
    struct trigger *copy = snapshots->waiting_count < MAX_WAITING ? malloc(sizeof *copy) : NULL;
    if (!copy) {
        log_error("too many snapshots are waiting. Dropped: %s", trigger->reason);
        if (trigger->call)
            call_fail_with(trigger->call, "too many snapshots are waiting. Try again");
        return;
    }
    *copy = *trigger;
    copy->time_ns = now_ns();
    DL_APPEND(snapshots->waiting, copy);
    snapshots->waiting_count++;
    start_next(daemon);
}

void snapshots_release(struct snapshots *snapshots) {
    answer_all(&snapshots->waiting, NULL, "profd is stopping");
    json_object_put(TAKE(snapshots->last));
}
