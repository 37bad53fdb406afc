// Turns the checkpoints of daemons that are gone into snapshots, one with each chore.
#include "daemon/base/log.h"
#include "daemon/daemon.h"
#include "daemon/snapshots/folder/folder.h"

#include <dirent.h>

DEFINE_CLEANUP(DIR, closedir)

struct recovery {
    struct chore chore;
    struct daemon *daemon;
    struct snapshots_config config;
    json_object *saved;
};

static int recover(struct recovery *recovery, struct checkpoint *checkpoint, struct error *error) {
    CLEANUP(checkpoint_remains_release) struct checkpoint_remains remains = {0};
    CLEANUP(inventory_release) struct inventory inventory = {0};
    int r = checkpoint_read(checkpoint, &remains);
    if (r == 0 && remains.header) {
        struct trigger trigger = {.source = TRIGGER_CHECKPOINT,
                                  .reason =
                                      "recovered from a checkpoint: profd did not stop cleanly",
                                  .wall_ns = (uint64_t)json_get_int(remains.header, "end_ns")};
        if (remains.missing_blocks > 0)
            snprintf(trigger.reason, sizeof trigger.reason,
                     "recovered from a damaged checkpoint: %zu chunks are missing",
                     remains.missing_blocks);
        trigger_describe_all(&trigger, &remains.header);
        r = remains.header ? 0 : -ENOMEM;
    }
    if (r < 0)
        return error_set(error, r, "can't read %s: %s", checkpoint->name, strerror(-r));
    if (remains.header)
        r = folder_save(&recovery->config, &inventory,
                        &(struct folder_file){remains.header, &remains.chunks}, &recovery->saved,
                        error);
    if (r == 0)
        checkpoint_discard(checkpoint, recovery->config.directory);
    return r;
}

static int recover_one(struct chore *chore, struct error *error) {
    struct recovery *recovery = CONTAINER_OF(chore, struct recovery, chore);
    const char *path = recovery->config.directory, *own = recovery->daemon->checkpoints.files.name;
    CLEANUP(closedirp) DIR *folder = opendir(path);
    int failure = 0;
    for (struct dirent *entry; folder && !recovery->saved && (entry = readdir(folder));) {
        CLEANUP(checkpoint_release) struct checkpoint checkpoint = {.fd = -1};
        if (!streq(entry->d_name, own) && checkpoint_claim(&checkpoint, path, entry->d_name) == 0)
            failure = recover(recovery, &checkpoint, error) ?: failure;
    }
    return recovery->saved ? 0 : failure;
}

static void finish(struct chore *chore, int status, const struct error *error) {
    struct recovery *recovery = CONTAINER_OF(chore, struct recovery, chore);
    struct daemon *daemon = recovery->daemon;
    daemon->checkpoints.is_recovering = false;
    if (status < 0) {
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_SAVED),
                   "checkpoints are left for the next start or reload: %s", error->text);
    } else if (recovery->saved) {
        snapshots_announce(daemon, recovery->saved);
        recovery_start(daemon);
    } else {
        snapshots_take_inventory(daemon);
    }
}

static void destroy(struct chore *chore) {
    struct recovery *recovery = CONTAINER_OF(chore, struct recovery, chore);
    json_object_put(recovery->saved);
    free(recovery);
}

void recovery_start(struct daemon *daemon) {
    struct recovery *recovery = daemon->checkpoints.is_recovering ? NULL : malloc(sizeof *recovery);
    if (!recovery)
        return;
    *recovery =
        (struct recovery){{recover_one, finish, destroy}, daemon, daemon->config->snapshots};
    daemon->checkpoints.is_recovering = true;
    chore_start(&daemon->chores, &recovery->chore);
}
