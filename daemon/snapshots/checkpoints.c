#include "daemon/snapshots/checkpoints.h"

#include "daemon/base/log.h"
#include "daemon/base/timer.h"

// So that a restart, which removes the checkpoint, soon has one again.
#define FIRST_DELAY_NS NS_PER_SEC

static void start_removing(struct checkpoints *checkpoints);

static bool is_wanted(const struct checkpoints *checkpoints) {
    return checkpoints->config->checkpoint_ns > 0 && !checkpoints->is_stopping;
}

static void become_busy(struct checkpoints *checkpoints) {
    checkpoints->is_busy = true;
    checkpoints->may_exist = true;
    memcpy(checkpoints->folder, checkpoints->config->directory, sizeof checkpoints->folder);
}

static void on_job_back(struct background_job *job) {
    struct checkpoints *checkpoints = CONTAINER_OF(job, struct checkpoints, job);
    capture_release(&checkpoints->capture);
    checkpoints->is_busy = false;
    if (checkpoints->is_removal_due)
        start_removing(checkpoints);
}

static int write_files(struct background_job *job, struct error *error) {
    struct checkpoints *checkpoints = CONTAINER_OF(job, struct checkpoints, job);
    struct capture *capture = &checkpoints->capture;
    int r = capture->status;
    if (r == 0)
        r = checkpoint_write(&checkpoints->files, checkpoints->folder, capture->header,
                             &capture->chunks);
    return r < 0 ? error_set(error, r, "%s: %s", checkpoints->folder, strerror(-r)) : 0;
}

static void on_written(struct background_job *job, int status, const struct error *error) {
    struct checkpoints *checkpoints = CONTAINER_OF(job, struct checkpoints, job);
    bool was_failing = *checkpoints->failure.text;
    if (status < 0) {
        if (!was_failing)
            log_error("can't write a checkpoint: %s. Trying on, without further messages",
                      error->text);
        checkpoints->failure = *error;
        return;
    }
    if (was_failing)
        log_info("checkpoints are being written again");
    *checkpoints->failure.text = 0;
    checkpoints->written_ns = (uint64_t)json_get_int(checkpoints->capture.header, "end_ns");
}

static void on_captured(struct task *task) {
    static const struct background_job_type type = {.work = write_files,
                                                    .done = on_written,
                                                    .release = on_job_back,
                                                    .timeout_ns = BACKGROUND_DISK_TIMEOUT_NS};
    struct checkpoints *checkpoints = CONTAINER_OF(task, struct checkpoints, capture.task);
    checkpoints->is_capturing = false;
    background_start(checkpoints->background, &checkpoints->job, &type, checkpoints->folder);
}

static void start_writing(struct checkpoints *checkpoints) {
    // A disk that is slow gets no second write on the heels of the first.
    if (checkpoints->is_busy)
        return;
    become_busy(checkpoints);
    checkpoints->capture = (struct capture){.done = on_captured};
    checkpoints->is_capturing = true;
    recorder_peek(checkpoints->recorder, &checkpoints->capture);
}

static int remove_files(struct background_job *job, struct error *error UNUSED) {
    struct checkpoints *checkpoints = CONTAINER_OF(job, struct checkpoints, job);
    checkpoint_discard(&checkpoints->files, checkpoints->folder);
    return 0;
}

static void on_removed(struct background_job *job, int status, const struct error *error UNUSED) {
    struct checkpoints *checkpoints = CONTAINER_OF(job, struct checkpoints, job);
    checkpoints->may_exist = status < 0;
    checkpoints->written_ns = 0;
}

static void start_removing(struct checkpoints *checkpoints) {
    static const struct background_job_type type = {.work = remove_files,
                                                    .done = on_removed,
                                                    .release = on_job_back,
                                                    .timeout_ns = BACKGROUND_DISK_TIMEOUT_NS};
    checkpoints->is_removal_due = checkpoints->is_busy;
    if (checkpoints->is_busy || !checkpoints->may_exist)
        return;
    become_busy(checkpoints);
    background_start(checkpoints->background, &checkpoints->job, &type, checkpoints->folder);
}

static int on_timer(sd_event_source *source, uint64_t time_us UNUSED, void *context) {
    struct checkpoints *checkpoints = context;
    timer_arm(source, checkpoints->config->checkpoint_ns);
    start_writing(checkpoints);
    return 0;
}

void checkpoints_update(struct checkpoints *checkpoints) {
    if (is_wanted(checkpoints)) {
        checkpoints->is_removal_due = false;
        timer_arm(checkpoints->timer, FIRST_DELAY_NS);
    } else {
        timer_cancel(checkpoints->timer);
        start_removing(checkpoints);
    }
}

int checkpoints_start(struct checkpoints *checkpoints) {
    checkpoint_init(&checkpoints->files, recorder_store_fd(checkpoints->recorder));
    int r = timer_new(checkpoints->background->loop, &checkpoints->timer, on_timer, checkpoints);
    if (r < 0)
        return r;
    checkpoints_update(checkpoints);
    return 0;
}

void checkpoints_stop(struct checkpoints *checkpoints) {
    checkpoints->is_stopping = true;
    checkpoints_update(checkpoints);
}

void checkpoints_release(struct checkpoints *checkpoints) {
    if (checkpoints->timer)
        checkpoint_release(&checkpoints->files);
    checkpoints->timer = sd_event_source_disable_unref(checkpoints->timer);
}
