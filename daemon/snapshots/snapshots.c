#include "daemon/snapshots/snapshots.h"

#include "core/base/units.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/snapshots/folder/folder.h"

#include <fcntl.h>
#include <sys/mman.h>

#define STOPPING "profd is stopping"

// One snapshot on its way. The recorder has `capture` until it is filled. While the file is saved,
// the job's thread has all but `triggers` and `is_given_up`.
struct snapshot_job {
    struct snapshots *snapshots;
    struct trigger *triggers;
    bool is_given_up;
    bool is_automatic;
    struct capture capture;
    struct background_job job;
    struct snapshots_config config;
    struct inventory inventory;
    struct snapshot_info *saved;
};

struct listing_job {
    struct background_job job;
    struct snapshots *snapshots;
    char folder[PATH_MAX];
    struct inventory inventory;
};

static void start_what_is_due(struct snapshots *snapshots);

static int list_folder(struct background_job *job, struct error *error UNUSED) {
    struct listing_job *listing = CONTAINER_OF(job, struct listing_job, job);
    CLEANUP(closep) int fd = open(listing->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // If this fails, the next save takes its own, and says what is wrong.
    (void)inventory_take(&listing->inventory, fd);
    return 0;
}

static void on_listed(struct background_job *job, int status, const struct error *error UNUSED) {
    struct listing_job *listing = CONTAINER_OF(job, struct listing_job, job);
    struct snapshots *snapshots = listing->snapshots;
    snapshots->is_listing = false;
    if (status < 0)
        return;
    if (snapshots->is_listing_stale)
        snapshots_take_inventory(snapshots);
    else if (!snapshots->is_saving)
        inventory_move(&snapshots->inventory, &listing->inventory);
}

static void free_listing(struct background_job *job) {
    struct listing_job *listing = CONTAINER_OF(job, struct listing_job, job);
    inventory_release(&listing->inventory);
    free(listing);
}

void snapshots_take_inventory(struct snapshots *snapshots) {
    static const struct background_job_type type = {.work = list_folder,
                                                    .done = on_listed,
                                                    .release = free_listing,
                                                    .timeout_ns = BACKGROUND_DISK_TIMEOUT_NS};
    snapshots->is_listing_stale = snapshots->is_listing;
    if (snapshots->is_listing || snapshots->is_saving || snapshots->is_stopping)
        return;
    struct listing_job *listing = calloc(1, sizeof *listing);
    if (!listing)
        return;
    listing->snapshots = snapshots;
    memcpy(listing->folder, snapshots->config->directory, sizeof listing->folder);
    snapshots->is_listing = true;
    background_start(snapshots->background, &listing->job, &type, listing->folder);
}

static void count_failure(struct snapshots *snapshots, const char *reason, const char *failure) {
    snapshots->failed_count++;
    log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_SAVED, log_field("PROFD_REASON=%s", reason).text),
               "%s (%s)", failure, reason);
}

static void fail(struct snapshots *snapshots, struct trigger **triggers, const char *failure) {
    count_failure(snapshots, (*triggers)->reason, failure);
    snapshots->handlers.failed(snapshots->handlers.context, failure);
    trigger_fail_all(triggers, failure);
}

static void fail_with_code(struct snapshots *snapshots, struct trigger **triggers, int code) {
    struct error error;
    error_format(&error, "can't make a snapshot: %s", strerror(-code));
    fail(snapshots, triggers, error.text);
}

void snapshots_announce(struct snapshots *snapshots, const struct snapshot_info *info) {
    snapshots->saved_count++;
    free(snapshots->last_saved);
    snapshots->last_saved = snapshot_info_copy(info);
    log_fields(LOG_INFO,
               LOG_FIELDS(MESSAGE_SAVED, log_field("PROFD_PATH=%s", info->path).text,
                          log_field("PROFD_REASON=%s", info->reason).text,
                          log_field("PROFD_BYTES=%ju", (uintmax_t)info->size_bytes).text),
               "saved %s (%s): %s", info->path, units_size(info->size_bytes).text, info->reason);
    snapshots->handlers.saved(snapshots->handlers.context, info);
}

static void snapshot_job_free(struct snapshot_job *snapshot) {
    capture_release(&snapshot->capture);
    inventory_release(&snapshot->inventory);
    free(snapshot->saved);
    free(snapshot);
}

static int save(struct background_job *job, struct error *error) {
    struct snapshot_job *snapshot = CONTAINER_OF(job, struct snapshot_job, job);
    struct folder_file file = {.header = snapshot->capture.header,
                               .chunks = &snapshot->capture.chunks,
                               .is_automatic = snapshot->is_automatic};
    return folder_save(&snapshot->config, &snapshot->inventory, &file, &snapshot->saved, error);
}

static void on_saved(struct background_job *job, int status, const struct error *error) {
    struct snapshot_job *snapshot = CONTAINER_OF(job, struct snapshot_job, job);
    struct snapshots *snapshots = snapshot->snapshots;
    snapshots->is_saving = false;
    if (status < 0) {
        snapshot->is_given_up = true;
        fail(snapshots, &snapshot->triggers, error->text);
    } else {
        snapshots_announce(snapshots, snapshot->saved);
        trigger_succeed_all(&snapshot->triggers, snapshot->saved, -1);
        snapshots_take_inventory(snapshots);
    }
    start_what_is_due(snapshots);
}

// A write that was given up on may have succeeded in the end.
static void after_saving(struct background_job *job) {
    struct snapshot_job *snapshot = CONTAINER_OF(job, struct snapshot_job, job);
    if (snapshot->is_given_up && snapshot->saved)
        snapshots_announce(snapshot->snapshots, snapshot->saved);
    snapshot_job_free(snapshot);
}

static void start_saving(struct snapshot_job *snapshot) {
    static const struct background_job_type type = {
        .work = save,
        .done = on_saved,
        .release = after_saving,
        .timeout_ns = BACKGROUND_DISK_TIMEOUT_NS,
        .remedy = "Check its mount, or use `profctl snapshot -o FILE`",
    };
    struct snapshots *snapshots = snapshot->snapshots;
    snapshot->config = *snapshots->config;
    inventory_move(&snapshot->inventory, &snapshots->inventory);
    snapshots->is_saving = true;
    background_start(snapshots->background, &snapshot->job, &type, snapshot->config.directory);
}

// The memfd is sealed, because several callers may share it.
static int stream(struct snapshot_job *snapshot) {
    const struct buffer *chunks = &snapshot->capture.chunks;
    CLEANUP(closep) int fd = memfd_create("profd-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return last_error();
    CLEANUP(buffer_release) struct buffer head = {0};
    int r = snapshot_put_header(&head, snapshot->capture.header, chunks->data, chunks->size);
    if (r < 0)
        return r;
    r = folder_write_parts(fd, &head, chunks);
    if (r < 0)
        return r;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return last_error();

    struct snapshot_info info = snapshot_info_of_header(snapshot->capture.header);
    info.size_bytes = head.size + chunks->size;
    snapshot->snapshots->streamed_count++;
    log_info("handed a snapshot (%s) to a client: %s", units_size(info.size_bytes).text,
             info.reason);
    trigger_succeed_all(&snapshot->triggers, &info, fd);
    return 0;
}

static void on_captured(struct task *task) {
    struct snapshot_job *snapshot = CONTAINER_OF(task, struct snapshot_job, capture.task);
    struct snapshots *snapshots = snapshot->snapshots;
    snapshots->is_capturing = false;
    trigger_describe_all(snapshot->triggers, &snapshot->capture.header);
    int r = snapshot->capture.status;
    if (r == 0 && !snapshot->capture.header)
        r = -ENOMEM;
    if (r == 0 && !snapshot->triggers->is_streamed) {
        start_saving(snapshot);
    } else {
        if (r == 0)
            r = stream(snapshot);
        if (r < 0)
            fail_with_code(snapshots, &snapshot->triggers, r);
        snapshot_job_free(snapshot);
    }
    start_what_is_due(snapshots);
}

// Takes TRIGGERS, unless it fails.
static int start_capture(struct snapshots *snapshots, struct trigger *triggers) {
    struct snapshot_job *snapshot = malloc(sizeof *snapshot);
    if (!snapshot)
        return -ENOMEM;
    *snapshot = (struct snapshot_job){.snapshots = snapshots,
                                      .triggers = triggers,
                                      .is_automatic = triggers->source == TRIGGER_RULE,
                                      .capture = {.done = on_captured}};
    if (triggers->last_ns != 0)
        snapshot->capture.since_ns = triggers->time_ns - MIN(triggers->time_ns, triggers->last_ns);
    int r = recorder_capture(snapshots->recorder, &snapshot->capture);
    if (r < 0) {
        free(snapshot);
        return r;
    }
    snapshots->is_capturing = true;
    return 0;
}

static void start_what_is_due(struct snapshots *snapshots) {
    uint64_t time_ns = snapshots->is_stopping ? UINT64_MAX : now_ns();
    while (!snapshots->is_capturing) {
        struct trigger *due = queue_take_due(&snapshots->queue, time_ns, snapshots->is_saving);
        if (!due)
            break;
        int r = start_capture(snapshots, due);
        if (r < 0)
            fail_with_code(snapshots, &due, r);
    }
    uint64_t next_ns = queue_next_due_ns(&snapshots->queue, time_ns);
    if (next_ns != UINT64_MAX)
        timer_arm(snapshots->timer, next_ns - time_ns);
}

static void refuse(struct snapshots *snapshots, const struct trigger *trigger, const char *why) {
    count_failure(snapshots, trigger->reason, why);
    trigger_fail(trigger, why);
}

void snapshots_trigger(struct snapshots *snapshots, const struct trigger *trigger) {
    if (snapshots->is_stopping) {
        refuse(snapshots, trigger, STOPPING);
        return;
    }
    struct trigger dated = *trigger;
    dated.wall_ns = clock_ns(CLOCK_REALTIME);
    int r = queue_add(&snapshots->queue, &dated);
    if (r == -EBUSY)
        refuse(snapshots, trigger, "too many snapshots are waiting. Try again");
    else if (r < 0)
        refuse(snapshots, trigger, "out of memory");
    else
        start_what_is_due(snapshots);
}

static int on_timer(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *snapshots) {
    start_what_is_due(snapshots);
    return 0;
}

int snapshots_start(struct snapshots *snapshots) {
    return timer_new(snapshots->background->loop, &snapshots->timer, on_timer, snapshots);
}

void snapshots_stop(struct snapshots *snapshots) {
    snapshots->is_stopping = true;
    start_what_is_due(snapshots);
}

void snapshots_release(struct snapshots *snapshots) {
    trigger_fail_all(&snapshots->queue.waiting, STOPPING);
    snapshots->timer = sd_event_source_disable_unref(snapshots->timer);
    inventory_release(&snapshots->inventory);
    free(TAKE(snapshots->last_saved));
}
