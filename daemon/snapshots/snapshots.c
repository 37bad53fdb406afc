#include "daemon/snapshots/snapshots.h"

#include "core/base/hash.h"
#include "core/base/io.h"
#include "core/base/units.h"
#include "core/format/snapshot.h"
#include "daemon/base/log.h"
#include "daemon/daemon.h"
#include "daemon/snapshots/folder/folder.h"

#include <fcntl.h>
#include <sys/mman.h>

#define MAX_WAITING 1024

struct making {
    struct daemon *daemon;
    struct trigger *triggers;
    struct capture capture;
    struct chore chore;
    struct snapshots_config config;
    struct inventory inventory;
    bool is_automatic;
    bool is_given_up;
    json_object *description;
};

static void free_making(struct chore *chore) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    capture_release(&making->capture);
    inventory_release(&making->inventory);
    json_object_put(making->description);
    free(making);
}

static void fail(struct daemon *daemon, struct trigger **triggers, const char *message) {
    const char *reason = (*triggers)->reason;
    daemon->snapshots.failed++;
    log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_SAVED, log_field("PROFD_REASON=%s", reason).text),
               "%s (%s)", message, reason);
    manager_set_status("Recording; %s", message);
    trigger_answer_all(triggers, NULL, -1, message);
}

void snapshots_announce(struct daemon *daemon, json_object *description) {
    struct snapshots *snapshots = &daemon->snapshots;
    const char *path = json_get_text(description, "path");
    const char *reason = json_get_text(description, "reason");
    uint64_t size_bytes = (uint64_t)json_get_int(description, "bytes");
    snapshots->saved++;
    json_object_put(snapshots->last);
    snapshots->last = json_object_get(description);
    log_fields(LOG_INFO,
               LOG_FIELDS(MESSAGE_SAVED, log_field("PROFD_PATH=%s", path).text,
                          log_field("PROFD_REASON=%s", reason).text,
                          log_field("PROFD_BYTES=%ju", (uintmax_t)size_bytes).text),
               "saved %s (%s): %s", path, units_size(size_bytes).text, reason);
    manager_set_status("Recording; last snapshot %s", path);
    hooks_run(&daemon->hooks, &daemon->config->snapshots, path, reason);
}

static int take_inventory(struct chore *chore, struct error *error UNUSED) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    CLEANUP(closep) int fd = open(making->config.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // If this fails, the next save takes its own, and says what is wrong.
    (void)inventory_take(&making->inventory, fd);
    return 0;
}

static void on_listed(struct chore *chore, int status, const struct error *error UNUSED) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    struct snapshots *snapshots = &making->daemon->snapshots;
    snapshots->is_listing = false;
    if (status == 0 && snapshots->is_listing_due) {
        snapshots_take_inventory(making->daemon);
    } else if (status == 0 && !snapshots->is_saving) {
        inventory_release(&snapshots->inventory);
        snapshots->inventory = making->inventory;
        making->inventory = (struct inventory){0};
    }
}

void snapshots_take_inventory(struct daemon *daemon) {
    struct snapshots *snapshots = &daemon->snapshots;
    snapshots->is_listing_due = snapshots->is_listing;
    if (snapshots->is_listing || snapshots->is_saving || daemon->is_stopping)
        return;
    struct making *making = malloc(sizeof *making);
    if (!making)
        return;
    *making = (struct making){daemon, .chore = {take_inventory, on_listed, free_making},
                              .config = daemon->config->snapshots};
    snapshots->is_listing = true;
    chore_start(&daemon->chores, &making->chore);
}

static int save(struct chore *chore, struct error *error) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    struct folder_file file = {making->capture.header, &making->capture.chunks,
                               making->is_automatic};
    return folder_save(&making->config, &making->inventory, &file, &making->description, error);
}

static void on_saved(struct chore *chore, int status, const struct error *error) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    struct daemon *daemon = making->daemon;
    daemon->snapshots.is_saving = false;
    making->is_given_up = status < 0;
    if (status < 0) {
        fail(daemon, &making->triggers, error->text);
    } else {
        trigger_answer_all(&making->triggers, making->description, -1, NULL);
        snapshots_announce(daemon, making->description);
        snapshots_take_inventory(daemon);
    }
    snapshots_advance(daemon);
}

// A write that was given up on may have succeeded in the end.
static void after_saving(struct chore *chore) {
    struct making *making = CONTAINER_OF(chore, struct making, chore);
    if (making->is_given_up && making->description)
        snapshots_announce(making->daemon, making->description);
    free_making(chore);
}

static void start_saving(struct making *making) {
    struct daemon *daemon = making->daemon;
    making->config = daemon->config->snapshots;
    making->inventory = daemon->snapshots.inventory;
    daemon->snapshots.inventory = (struct inventory){0};
    daemon->snapshots.is_saving = true;
    chore_start(&daemon->chores, &making->chore);
}

// Sealed, because several callers may share it.
static int stream(struct making *making) {
    CLEANUP(buffer_release) struct buffer head = {0};
    CLEANUP(closep) int fd = memfd_create("profd-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const struct buffer *chunks = &making->capture.chunks;
    json_object *header = making->capture.header;
    int r = fd < 0 ? last_error() : snapshot_put_header(&head, header, chunks->data, chunks->size);
    r = r ?: io_write_all(fd, head.data, head.size);
    r = r ?: io_write_all(fd, chunks->data, chunks->size);
    if (r < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return r ?: last_error();
    making->description = folder_describe(header, head.size + chunks->size, false);
    if (!making->description)
        return -ENOMEM;
    making->daemon->snapshots.streamed++;
    trigger_answer_all(&making->triggers, making->description, fd, NULL);
    log_info("handed a snapshot (%s) to a client: %s", units_size(head.size + chunks->size).text,
             json_get_text(header, "reason"));
    return 0;
}

static void abandon(struct daemon *daemon, struct trigger **triggers, int code) {
    struct error error;
    error_format(&error, "can't make a snapshot: %s", strerror(-code));
    fail(daemon, triggers, error.text);
}

static void on_captured(struct task *task) {
    struct making *making = CONTAINER_OF(task, struct making, capture.task);
    struct daemon *daemon = making->daemon;
    daemon->snapshots.is_capturing = false;
    trigger_describe_all(making->triggers, &making->capture.header);
    int r = making->capture.status ?: making->capture.header ? 0 : -ENOMEM;
    if (r == 0 && !making->triggers->is_streamed) {
        start_saving(making);
    } else {
        r = r ?: stream(making);
        if (r < 0)
            abandon(daemon, &making->triggers, r);
        free_making(&making->chore);
    }
    snapshots_advance(daemon);
}

static uint64_t due_ns(const struct daemon *daemon, const struct trigger *trigger) {
    return daemon->is_stopping ? 0 : trigger->time_ns + trigger->after_ns;
}

// A rule never shares a person's file, which would get it past the limits on automatic ones.
static bool can_share(const struct trigger *a, const struct trigger *b) {
    return a->last_ns == b->last_ns && (a->last_ns == 0 || a->after_ns == b->after_ns) &&
           a->is_streamed == b->is_streamed &&
           (a->source == TRIGGER_RULE) == (b->source == TRIGGER_RULE);
}

// The triggers of the next snapshot, or NULL. Arms the timer for those that are not due yet.
static struct trigger *take_due(struct daemon *daemon) {
    struct snapshots *snapshots = &daemon->snapshots;
    struct trigger *taken = NULL, *trigger, *next;
    uint64_t time_ns = now_ns(), wake_ns = UINT64_MAX;
    DL_FOREACH_SAFE (snapshots->waiting, trigger, next) {
        if (due_ns(daemon, trigger) > time_ns) {
            wake_ns = MIN(wake_ns, due_ns(daemon, trigger));
        } else if (taken ? can_share(taken, trigger)
                         : trigger->is_streamed || !snapshots->is_saving) {
            DL_DELETE(snapshots->waiting, trigger);
            DL_APPEND(taken, trigger);
            snapshots->waiting_count--;
        }
    }
    if (wake_ns != UINT64_MAX)
        timer_arm(snapshots->timer, wake_ns - time_ns);
    return taken;
}

static int start_capture(struct daemon *daemon, struct trigger *triggers) {
    struct making *making = malloc(sizeof *making);
    if (!making)
        return -ENOMEM;
    *making = (struct making){daemon,
                              triggers,
                              {.done = on_captured},
                              {save, on_saved, after_saving},
                              .is_automatic = triggers->source == TRIGGER_RULE};
    if (triggers->last_ns != 0)
        making->capture.since_ns = triggers->time_ns - MIN(triggers->time_ns, triggers->last_ns);
    int r = recorder_capture(daemon->recorder, &making->capture);
    if (r < 0)
        free(making);
    daemon->snapshots.is_capturing = r == 0;
    return r;
}

void snapshots_advance(struct daemon *daemon) {
    for (struct trigger *due; !daemon->snapshots.is_capturing && (due = take_due(daemon));) {
        int r = start_capture(daemon, due);
        if (r < 0)
            abandon(daemon, &due, r);
    }
}

void snapshots_trigger(struct daemon *daemon, const struct trigger *trigger) {
    struct snapshots *snapshots = &daemon->snapshots;
    bool has_room = snapshots->waiting_count < MAX_WAITING && !daemon->is_stopping;
    struct trigger *copy = has_room ? malloc(sizeof *copy) : NULL;
    if (!copy) {
        const char *cause = has_room              ? "out of memory"
                            : daemon->is_stopping ? "profd is stopping"
                                                  : "too many snapshots are waiting. Try again";
        snapshots->failed++;
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_SAVED), "%s (%s)", cause, trigger->reason);
        if (trigger->call)
            call_fail_with(trigger->call, cause);
        return;
    }
    *copy = *trigger;
    copy->time_ns = now_ns();
    copy->wall_ns = clock_ns(CLOCK_REALTIME);
    DL_APPEND(snapshots->waiting, copy);
    snapshots->waiting_count++;
    snapshots_advance(daemon);
}

static int on_timer(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *daemon) {
    snapshots_advance(daemon);
    return 0;
}

int snapshots_start(struct daemon *daemon) {
    return timer_new(daemon->loop, &daemon->snapshots.timer, on_timer, daemon);
}

void snapshots_release(struct snapshots *snapshots) {
    trigger_answer_all(&snapshots->waiting, NULL, -1, "profd is stopping");
    snapshots->timer = sd_event_source_disable_unref(snapshots->timer);
    inventory_release(&snapshots->inventory);
    json_object_put(TAKE(snapshots->last));
}
