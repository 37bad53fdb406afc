#include "daemon/snapshots/folder/retention.h"

#include "core/base/units.h"
#include "core/format/snapshot.h"
#include "daemon/base/log.h"
#include "daemon/base/mailbox.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/statvfs.h>

#define DAY_NS (86400 * NS_PER_SEC)

// In bytes. What is positive has yet to be freed.
struct shortfall {
    int64_t use;   // For MaxUse=
    int64_t space; // For KeepFree=, or for the file to fit at all.
    int64_t share; // So that automatic snapshots take no more than they leave free. A wish.
    uint64_t block_bytes;
};

// So that a snapshot is not marked in the moment between being checked and being deleted.
static pthread_mutex_t marks_lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t on_disk(const struct shortfall *shortfall, uint64_t size_bytes) {
    return (int64_t)roundup(size_bytes, shortfall->block_bytes);
}

static struct shortfall measure(const struct retention *retention) {
    const struct snapshots_config *config = retention->config;
    struct statvfs disk = {0};
    // Some network and FUSE file systems don't tell.
    bool is_known = fstatvfs(retention->folder_fd, &disk) == 0 && disk.f_blocks > 0;
    struct shortfall shortfall = {.use = (int64_t)(retention->size_bytes - config->max_use_bytes),
                                  .block_bytes = MAX(disk.f_frsize, 1)};
    int64_t free_bytes = (int64_t)MIN((uint64_t)disk.f_bavail * disk.f_frsize, INT64_MAX / 4);
    int64_t new_bytes = on_disk(&shortfall, retention->size_bytes), automatic_bytes = new_bytes;
    for (size_t i = 0; i < retention->inventory->count; i++) {
        struct inventory_entry *entry = &retention->inventory->entries[i];
        entry->is_chosen = false;
        shortfall.use += entry->is_own ? (int64_t)entry->size_bytes : 0;
        if (entry->is_own && entry->is_automatic && !entry->is_kept)
            automatic_bytes += on_disk(&shortfall, entry->size_bytes);
    }
    if (is_known && (config->keep_free_bytes > 0 || retention->is_disk_full))
        shortfall.space = (int64_t)config->keep_free_bytes + new_bytes - free_bytes;
    // A quota, or the inodes, can run out with blocks to spare.
    if (retention->is_disk_full && shortfall.space <= 0)
        shortfall.space = new_bytes;
    if (is_known && retention->is_automatic)
        shortfall.share = (automatic_bytes - (free_bytes - new_bytes)) / 2;
    return shortfall;
}

static bool is_short(const struct shortfall *shortfall) {
    return shortfall->use > 0 || shortfall->space > 0;
}

static void choose(const struct retention *retention, bool automatic, struct shortfall *shortfall) {
    uint64_t wall_ns = clock_ns(CLOCK_REALTIME);
    for (size_t i = 0; i < retention->inventory->count; i++) {
        struct inventory_entry *entry = &retention->inventory->entries[i];
        if (!is_short(shortfall) && shortfall->share <= 0)
            return;
        if (!entry->is_own || entry->is_kept || entry->is_automatic != automatic ||
            (!automatic && entry->modified_ns + DAY_NS > wall_ns))
            continue;
        CLEANUP(json_object_putp)
        json_object *header = inventory_read_header(retention->folder_fd, entry->name);
        if (!header)
            continue;
        entry->is_chosen = true;
        shortfall->use -= (int64_t)entry->size_bytes;
        shortfall->space -= on_disk(shortfall, entry->size_bytes);
        shortfall->share -= on_disk(shortfall, entry->size_bytes);
    }
}

static int refuse(const struct retention *retention, const struct shortfall *shortfall,
                  struct error *error) {
    const struct snapshots_config *config = retention->config;
    const char *spared = retention->is_automatic ? "requested or kept" : "kept or under a day old";
    if (shortfall->use <= 0 && config->keep_free_bytes == 0)
        return error_set(error, -ENOSPC, "%s. Free some", strerror(ENOSPC));
    return error_set(
        error, -ENOSPC,
        "its %s would break %s=%s, and snapshots that are %s stay. Delete some, "
        "change that limit",
        units_size(retention->size_bytes).text, shortfall->use > 0 ? "MaxUse" : "KeepFree",
        units_size(shortfall->use > 0 ? config->max_use_bytes : config->keep_free_bytes).text,
        spared);
}

static int delete_entry(const struct retention *retention, const struct inventory_entry *entry,
                        const char *cause, struct error *error) {
    const char *folder = retention->config->directory;
    char mark[NAME_MAX + sizeof KEEP_SUFFIX];
    snprintf(mark, sizeof mark, "%s" KEEP_SUFFIX, entry->name);
    LOCKED(&marks_lock);
    if (faccessat(retention->folder_fd, mark, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if (unlinkat(retention->folder_fd, entry->name, 0) < 0)
        return errno == ENOENT
                   ? 0
                   : error_set(error, last_error(), "can't delete %s: %m. Mend that", entry->name);
    log_fields(LOG_NOTICE,
               LOG_FIELDS(MESSAGE_DELETED, log_field("PROFD_PATH=%s/%s", folder, entry->name).text),
               "deleted the %s snapshot %s/%s (%s) %s",
               entry->is_automatic ? "automatic" : "requested", folder, entry->name,
               units_size(entry->size_bytes).text, cause);
    return 0;
}

int retention_make_room(const struct retention *retention, struct error *error) {
    struct inventory *inventory = retention->inventory;
    bool is_fresh =
        retention->is_disk_full || !inventory_is_current(inventory, retention->folder_fd);
    int r = is_fresh ? inventory_take(inventory, retention->folder_fd) : 0;
    if (r < 0)
        return error_set(error, r, "%s. Mend that", strerror(-r));
    struct shortfall shortfall = measure(retention);
    const char *cause = shortfall.use > 0 ? "to stay within MaxUse="
                        : shortfall.space > 0 && retention->config->keep_free_bytes > 0
                            ? "to honour KeepFree="
                            : "because the disk is nearly full";
    choose(retention, true, &shortfall);
    if (!retention->is_automatic)
        choose(retention, false, &shortfall);
    // A file's size or time can change without a sign on the folder.
    if (is_short(&shortfall) && !is_fresh) {
        inventory_release(inventory);
        return retention_make_room(retention, error);
    }
    if (is_short(&shortfall))
        return refuse(retention, &shortfall, error);
    for (size_t i = 0; i < inventory->count && r == 0; i++)
        if (inventory->entries[i].is_chosen)
            r = delete_entry(retention, &inventory->entries[i], cause, error);
    return r;
}

static bool is_in_folder(int folder_fd, const char *file) {
    char copy[PATH_MAX];
    struct stat ours, theirs;
    snprintf(copy, sizeof copy, "%s", file);
    return !strchr(file, '/') ||
           (fstat(folder_fd, &ours) == 0 && stat(dirname(copy), &theirs) == 0 &&
            ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino);
}

int retention_keep(const char *folder, const char *file, bool is_kept, struct error *error) {
    CLEANUP(closep) int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), fd = -1;
    const char *name = strrchr(file, '/') ? strrchr(file, '/') + 1 : file;
    char mark[PATH_MAX + sizeof KEEP_SUFFIX];
    struct stat status;
    snprintf(mark, sizeof mark, "%s" KEEP_SUFFIX, name);
    LOCKED(&marks_lock);
    if (!is_in_folder(folder_fd, file) || !ends_with(name, SNAPSHOT_SUFFIX) ||
        fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return error_set(error, -ENOENT,
                         "%.300s is not a snapshot in %s. `profctl list` shows those there", file,
                         folder);
    if (is_kept)
        fd =
            openat(folder_fd, mark, O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0644);
    if (is_kept ? fd < 0 : unlinkat(folder_fd, mark, 0) < 0 && errno != ENOENT)
        return error_set(error, last_error(), "can't change %s/%s: %m", folder, mark);
    (void)fsync(folder_fd);
    return 0;
}
