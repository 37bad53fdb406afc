#include "daemon/base/log.h"
#include "daemon/daemon.h"

// So that a restart, which removes the checkpoint, soon has one again.
#define FIRST_DELAY_NS NS_PER_SEC

static void run(struct daemon *daemon);

static struct daemon *daemon_of(struct chore *chore) {
    return CONTAINER_OF(chore, struct daemon, checkpoints.chore);
}

static bool is_wanted(const struct daemon *daemon) {
    return daemon->config->snapshots.checkpoint_ns > 0 && !daemon->is_stopping;
}

static int write_files(struct chore *chore, struct error *error) {
    struct checkpoints *checkpoints = &daemon_of(chore)->checkpoints;
    struct capture *capture = &checkpoints->capture;
    int r = capture->status
                ?: checkpoint_write(&checkpoints->files, checkpoints->folder, capture->header,
                                    &capture->chunks);
    return r < 0 ? error_set(error, r, "%s: %s", checkpoints->folder, strerror(-r)) : 0;
}

static void on_written(struct chore *chore, int status, const struct error *error) {
    struct checkpoints *checkpoints = &daemon_of(chore)->checkpoints;
    if (status < 0 && !*checkpoints->failure.text)
        log_error("can't write a checkpoint: %s. Trying on, without further messages", error->text);
    else if (status == 0 && *checkpoints->failure.text)
        log_info("checkpoints are being written again");
    error_format(&checkpoints->failure, "%s", status < 0 ? error->text : "");
    if (status == 0)
        checkpoints->written_ns = (uint64_t)json_get_int(checkpoints->capture.header, "end_ns");
}

static int remove_files(struct chore *chore, struct error *error UNUSED) {
    struct checkpoints *checkpoints = &daemon_of(chore)->checkpoints;
    checkpoint_discard(&checkpoints->files, checkpoints->folder);
    return 0;
}

static void on_removed(struct chore *chore, int status, const struct error *error UNUSED) {
    struct checkpoints *checkpoints = &daemon_of(chore)->checkpoints;
    checkpoints->may_exist = status < 0;
    checkpoints->written_ns = 0;
}

static void on_back(struct chore *chore) {
    struct checkpoints *checkpoints = &daemon_of(chore)->checkpoints;
    capture_release(&checkpoints->capture);
    checkpoints->is_busy = false;
    if (checkpoints->is_due)
        run(daemon_of(chore));
}

static void on_captured(struct task *task) {
    struct daemon *daemon = CONTAINER_OF(task, struct daemon, checkpoints.capture.task);
    daemon->checkpoints.is_capturing = false;
    daemon->checkpoints.chore = (struct chore){write_files, on_written, on_back};
    chore_start(&daemon->chores, &daemon->checkpoints.chore);
}

static void run(struct daemon *daemon) {
    struct checkpoints *checkpoints = &daemon->checkpoints;
    // A disk that is slow gets no second write on the heels of the first.
    checkpoints->is_due = checkpoints->is_busy && !is_wanted(daemon);
    if (checkpoints->is_busy || (!is_wanted(daemon) && !checkpoints->may_exist))
        return;
    checkpoints->is_busy = checkpoints->may_exist = true;
    memcpy(checkpoints->folder, daemon->config->snapshots.directory, sizeof checkpoints->folder);
    if (is_wanted(daemon)) {
        checkpoints->capture = (struct capture){.done = on_captured};
        checkpoints->is_capturing = true;
        recorder_peek(daemon->recorder, &checkpoints->capture);
    } else {
        checkpoints->chore = (struct chore){remove_files, on_removed, on_back};
        chore_start(&daemon->chores, &checkpoints->chore);
    }
}

static int on_timer(sd_event_source *source, uint64_t time_us UNUSED, void *context) {
    struct daemon *daemon = context;
    if (is_wanted(daemon))
        timer_arm(source, daemon->config->snapshots.checkpoint_ns);
    run(daemon);
    return 0;
}

void checkpoints_update(struct daemon *daemon) {
    if (is_wanted(daemon))
        timer_arm(daemon->checkpoints.timer, FIRST_DELAY_NS);
    else
        run(daemon);
}

int checkpoints_start(struct daemon *daemon) {
    struct checkpoints *checkpoints = &daemon->checkpoints;
    checkpoint_init(&checkpoints->files, recorder_store_fd(daemon->recorder));
    checkpoints->may_exist = daemon->manager.store_inode != 0;
    int r = timer_new(daemon->loop, &checkpoints->timer, on_timer, daemon);
    if (r < 0)
        return r;
    recovery_start(daemon);
    checkpoints_update(daemon);
    return 0;
}

void checkpoints_release(struct checkpoints *checkpoints) {
    if (checkpoints->timer)
        checkpoint_release(&checkpoints->files);
    checkpoints->timer = sd_event_source_disable_unref(checkpoints->timer);
}
