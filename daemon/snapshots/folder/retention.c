#include "daemon/snapshots/folder/retention.h"

#include "core/base/units.h"
#include "daemon/base/log.h"
#include "daemon/snapshots/folder/keep.h"
#include "daemon/snapshots/folder/origin.h"

#include <sys/statvfs.h>

#define DAY_NS (86400 * NS_PER_SEC)

// In bytes. What is positive has yet to be freed.
struct shortfall {
    int64_t use;   // For MaxUse=
    int64_t space; // For KeepFree=, or for the file to fit at all.
    int64_t share; // So that automatic snapshots take no more than they leave free. Optional.
    uint64_t block_bytes;
};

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
    int64_t new_bytes = on_disk(&shortfall, retention->size_bytes);
    int64_t automatic_bytes = new_bytes;
    for (size_t i = 0; i < retention->inventory->count; i++) {
        struct inventory_entry *entry = &retention->inventory->entries[i];
        entry->is_chosen = false;
        if (!entry->is_own)
            continue;
        shortfall.use += (int64_t)entry->size_bytes;
        if (entry->is_automatic && !entry->is_kept)
            automatic_bytes += on_disk(&shortfall, entry->size_bytes);
    }
    if (is_known && (config->keep_free_bytes > 0 || retention->is_disk_full))
        shortfall.space = (int64_t)config->keep_free_bytes + new_bytes - free_bytes;
    // A quota, or the inodes, can run out with blocks to spare.
    if (retention->is_disk_full && shortfall.space <= 0)
        shortfall.space = new_bytes;
    // Each byte that is deleted also adds to what is free, so it closes the gap by two.
    if (is_known && retention->is_automatic)
        shortfall.share = (automatic_bytes - (free_bytes - new_bytes)) / 2;
    return shortfall;
}

static bool is_short(const struct shortfall *shortfall) {
    return shortfall->use > 0 || shortfall->space > 0;
}

static bool may_delete(const struct retention *retention, const struct inventory_entry *entry) {
    if (!entry->is_own || entry->is_kept)
        return false;
    if (!entry->is_automatic && entry->modified_ns + DAY_NS > clock_ns(CLOCK_REALTIME))
        return false;
    // The name alone does not make it a snapshot.
    CLEANUP(json_object_putp)
    json_object *header = origin_read_header(retention->folder_fd, entry->name);
    return header != NULL;
}

// Chooses among the automatic ones, or the requested ones, until nothing more has to be freed.
static void choose(const struct retention *retention, bool automatic, struct shortfall *shortfall) {
    for (size_t i = 0; i < retention->inventory->count; i++) {
        struct inventory_entry *entry = &retention->inventory->entries[i];
        if (!is_short(shortfall) && shortfall->share <= 0)
            return;
        if (entry->is_automatic != automatic || !may_delete(retention, entry))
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
    bool is_over_use = shortfall->use > 0;
    if (!is_over_use && config->keep_free_bytes == 0)
        return error_set(error, -ENOSPC, "%s. Free some", strerror(ENOSPC));
    const char *key = is_over_use ? "MaxUse" : "KeepFree";
    uint64_t limit_bytes = is_over_use ? config->max_use_bytes : config->keep_free_bytes;
    const char *spared = retention->is_automatic ? "requested or kept" : "kept or under a day old";
    return error_set(error, -ENOSPC,
                     "its %s would break %s=%s, and snapshots that are %s stay. Delete some, "
                     "change that limit",
                     units_size(retention->size_bytes).text, key, units_size(limit_bytes).text,
                     spared);
}

static const char *cause_of(const struct retention *retention, const struct shortfall *shortfall) {
    if (shortfall->use > 0)
        return "to stay within MaxUse=";
    if (shortfall->space > 0 && retention->config->keep_free_bytes > 0)
        return "to honour KeepFree=";
    return "because the disk is nearly full";
}

static int delete_entry(const struct retention *retention, const struct inventory_entry *entry,
                        const char *cause, struct error *error) {
    const char *folder = retention->config->directory;
    int r = keep_delete_unless_kept(retention->folder_fd, entry->name);
    if (r == -EBUSY || r == -ENOENT)
        return 0;
    if (r < 0)
        return error_set(error, r, "can't delete %s: %s. Mend that", entry->name, strerror(-r));
    log_fields(LOG_NOTICE,
               LOG_FIELDS(MESSAGE_DELETED, log_field("PROFD_PATH=%s/%s", folder, entry->name).text),
               "deleted the %s snapshot %s/%s (%s) %s",
               entry->is_automatic ? "automatic" : "requested", folder, entry->name,
               units_size(entry->size_bytes).text, cause);
    return 0;
}

static int make_room_by_inventory(const struct retention *retention, struct error *error) {
    struct shortfall shortfall = measure(retention);
    const char *cause = cause_of(retention, &shortfall);
    choose(retention, true, &shortfall);
    if (!retention->is_automatic)
        choose(retention, false, &shortfall);
    if (is_short(&shortfall))
        return refuse(retention, &shortfall, error);
    int r = 0;
    for (size_t i = 0; i < retention->inventory->count && r == 0; i++)
        if (retention->inventory->entries[i].is_chosen)
            r = delete_entry(retention, &retention->inventory->entries[i], cause, error);
    return r;
}

int retention_make_room(const struct retention *retention, struct error *error) {
    if (!retention->is_disk_full &&
        inventory_is_current(retention->inventory, retention->folder_fd)) {
        int r = make_room_by_inventory(retention, error);
        // A file's size or time can change without a sign on the folder, so look before refusing.
        if (r != -ENOSPC)
            return r;
    }
    int r = inventory_take(retention->inventory, retention->folder_fd);
    if (r < 0)
        return error_set(error, r, "%s. Mend that", strerror(-r));
    return make_room_by_inventory(retention, error);
}
