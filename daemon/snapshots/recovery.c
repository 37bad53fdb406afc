#include "daemon/snapshots/recovery.h"

#include "daemon/base/log.h"
#include "daemon/snapshots/folder/checkpoint_read.h"
#include "daemon/snapshots/folder/folder.h"

#include <dirent.h>

DEFINE_CLEANUP(DIR, closedir)

struct recovery_job {
    struct background_job job;
    struct recovery *recovery;
    struct snapshots_config config;
    struct snapshot_info *saved;
};

static void add_reason(struct checkpoint_remains *remains) {
    struct trigger trigger = {.source = TRIGGER_CHECKPOINT,
                              .reason = "recovered from a checkpoint: profd did not stop cleanly",
                              .wall_ns = (uint64_t)json_get_int(remains->header, "end_ns")};
    if (remains->missing_blocks > 0)
        snprintf(trigger.reason, sizeof trigger.reason,
                 "recovered from a damaged checkpoint: %zu chunks are missing",
                 remains->missing_blocks);
    trigger_describe_all(&trigger, &remains->header);
}

// A checkpoint in which no write was completed has nothing to save.
static int save(struct recovery_job *attempt, const struct checkpoint *checkpoint,
                struct error *error) {
    CLEANUP(checkpoint_remains_release) struct checkpoint_remains remains = {0};
    int r = checkpoint_read(checkpoint, &remains);
    if (r < 0)
        return error_set(error, r, "can't read %s: %s", checkpoint->name, strerror(-r));
    if (!remains.header)
        return 0;
    add_reason(&remains);
    if (!remains.header)
        return error_set(error, -ENOMEM, "out of memory");
    CLEANUP(inventory_release) struct inventory inventory = {0};
    struct folder_file file = {.header = remains.header, .chunks = &remains.chunks};
    return folder_save(&attempt->config, &inventory, &file, &attempt->saved, error);
}

static int recover_one(struct background_job *job, struct error *error) {
    struct recovery_job *attempt = CONTAINER_OF(job, struct recovery_job, job);
    const char *path = attempt->config.directory;
    CLEANUP(closedirp) DIR *folder = opendir(path);
    if (!folder)
        return 0;
    int failure = 0;
    for (struct dirent *entry; !attempt->saved && (entry = readdir(folder));) {
        CLEANUP(checkpoint_release) struct checkpoint checkpoint = {.fd = -1};
        if (streq(entry->d_name, attempt->recovery->own_checkpoint) ||
            checkpoint_claim(&checkpoint, path, entry->d_name) < 0)
            continue;
        int r = save(attempt, &checkpoint, error);
        if (r < 0)
            failure = r;
        else
            checkpoint_discard(&checkpoint, path);
    }
    return attempt->saved ? 0 : failure;
}

static void on_done(struct background_job *job, int status, const struct error *error) {
    struct recovery_job *attempt = CONTAINER_OF(job, struct recovery_job, job);
    struct recovery *recovery = attempt->recovery;
    recovery->is_running = false;
    if (status < 0) {
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_SAVED),
                   "checkpoints are left for the next start or reload: %s", error->text);
    } else if (attempt->saved) {
        snapshots_announce(recovery->snapshots, attempt->saved);
        recovery_start(recovery);
    } else {
        snapshots_take_inventory(recovery->snapshots);
    }
}

static void free_job(struct background_job *job) {
    struct recovery_job *attempt = CONTAINER_OF(job, struct recovery_job, job);
    free(attempt->saved);
    free(attempt);
}

void recovery_start(struct recovery *recovery) {
    static const struct background_job_type type = {.work = recover_one,
                                                    .done = on_done,
                                                    .release = free_job,
                                                    .timeout_ns = BACKGROUND_DISK_TIMEOUT_NS};
    if (recovery->is_running)
        return;
    struct recovery_job *attempt = malloc(sizeof *attempt);
    if (!attempt)
        return;
    *attempt = (struct recovery_job){.recovery = recovery, .config = *recovery->snapshots->config};
    recovery->is_running = true;
    background_start(recovery->snapshots->background, &attempt->job, &type,
                     attempt->config.directory);
}
