#include "daemon/snapshots/folder/inventory.h"

#include "core/format/snapshot.h"
#include "daemon/base/log.h"
#include "daemon/snapshots/folder/keep.h"
#include "daemon/snapshots/folder/ownership.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>

DEFINE_CLEANUP(DIR, closedir)

// Set once, by the first inventory, which the daemon takes as it starts.
static struct ownership_name name_at_start;

static void note_name_at_start(void) {
    struct naming naming = naming_make(NULL, 0, false);
    memcpy(name_at_start.host, naming.host, sizeof name_at_start.host);
    name_at_start.wall_ns = clock_ns(CLOCK_REALTIME);
}

void inventory_release(struct inventory *inventory) {
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->entries[i].name);
    free(inventory->entries);
    *inventory = (struct inventory){0};
}

void inventory_move(struct inventory *to, struct inventory *from) {
    inventory_release(to);
    *to = *from;
    *from = (struct inventory){0};
}

static int add_entry(struct inventory *inventory, int folder_fd, const char *name) {
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return 0;
    if (ARRAY_RESERVE(inventory->entries, inventory->capacity, inventory->count + 1) < 0)
        return -ENOMEM;
    char *copy = strdup(name);
    if (!copy)
        return -ENOMEM;
    inventory->entries[inventory->count++] =
        (struct inventory_entry){.name = copy,
                                 .size_bytes = (uint64_t)status.st_size,
                                 .modified_ns = timespec_ns(status.st_mtim)};
    return 0;
}

static int note_mark(struct strings *kept, int folder_fd, const char *mark) {
    char name[NAME_MAX + 1];
    struct stat status;
    snprintf(name, sizeof name, "%.*s", (int)(strlen(mark) - strlen(KEEP_SUFFIX)), mark);
    bool is_gone = fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
    // A mark that someone has written in is theirs to remove.
    if (is_gone && fstatat(folder_fd, mark, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_size == 0)
        unlinkat(folder_fd, mark, 0);
    return strings_intern(kept, name) < 0 ? -ENOMEM : 0;
}

static int note_file(struct inventory *inventory, struct strings *kept, int folder_fd,
                     const char *name) {
    if (draft_remove_if_stale(folder_fd, name))
        log_info("removed %s, which an interrupted write had left", name);
    else if (*name != '.' && ends_with(name, SNAPSHOT_SUFFIX))
        return add_entry(inventory, folder_fd, name);
    else if (ends_with(name, SNAPSHOT_SUFFIX KEEP_SUFFIX))
        return note_mark(kept, folder_fd, name);
    return 0;
}

static int read_entries(struct inventory *inventory, DIR *folder) {
    CLEANUP(strings_release) struct strings kept = {0};
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry && errno != 0)
            return last_error();
        if (!entry)
            break;
        int r = note_file(inventory, &kept, dirfd(folder), entry->d_name);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < inventory->count && kept.count > 0; i++)
        inventory->entries[i].is_kept = strings_find(&kept, inventory->entries[i].name) >= 0;
    return 0;
}

// Headers are read only if the folder has files of another host name.
static int find_owners(struct inventory *inventory, int folder_fd) {
    CLEANUP(freep) struct ownership_file *files = calloc(inventory->count + 1, sizeof *files);
    if (!files)
        return -ENOMEM;
    struct origin here = origin_here();
    bool has_other_names = false;
    for (size_t i = 0; i < inventory->count; i++) {
        struct inventory_entry *entry = &inventory->entries[i];
        if (!naming_parse(entry->name, files[i].host, &entry->is_automatic))
            continue;
        files[i].modified_ns = entry->modified_ns;
        if (!streq(files[i].host, here.host))
            has_other_names = true;
    }
    for (size_t i = 0; i < inventory->count && has_other_names; i++) {
        const struct inventory_entry *entry = &inventory->entries[i];
        if (*files[i].host)
            files[i].origin =
                origin_read(folder_fd, entry->name, entry->size_bytes, entry->modified_ns);
    }
    int r = ownership_decide(files, inventory->count, &here, &name_at_start);
    for (size_t i = 0; i < inventory->count; i++)
        inventory->entries[i].is_own = files[i].is_own;
    return r;
}

static int compare_ages(const void *left, const void *right) {
    const struct inventory_entry *a = left, *b = right;
    if (a->modified_ns != b->modified_ns)
        return COMPARE(a->modified_ns, b->modified_ns);
    return strcmp(a->name, b->name);
}

int inventory_take(struct inventory *inventory, int folder_fd) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, note_name_at_start);
    inventory_release(inventory);

    CLEANUP(inventory_release) struct inventory fresh = {0};
    CLEANUP(closep) int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &fresh.folder) < 0)
        return last_error();
    CLEANUP(closedirp) DIR *folder = fdopendir(fd);
    if (!folder)
        return last_error();
    take_fd(&fd);
    int r = read_entries(&fresh, folder);
    if (r < 0)
        return r;
    r = find_owners(&fresh, folder_fd);
    if (r < 0)
        return r;
    if (fresh.count > 1)
        qsort(fresh.entries, fresh.count, sizeof *fresh.entries, compare_ages);
    inventory_move(inventory, &fresh);
    return 0;
}

bool inventory_is_current(const struct inventory *inventory, int folder_fd) {
    struct stat now;
    return fstat(folder_fd, &now) == 0 && now.st_dev == inventory->folder.st_dev &&
           now.st_ino == inventory->folder.st_ino &&
           timespec_ns(now.st_ctim) == timespec_ns(inventory->folder.st_ctim);
}
