#include "daemon/snapshots/folder/inventory.h"

#include "core/base/io.h"
#include "core/files/naming.h"
#include "core/format/snapshot.h"
#include "daemon/base/log.h"

#include <dirent.h>
#include <fcntl.h>

DEFINE_CLEANUP(DIR, closedir)

void inventory_release(struct inventory *inventory) {
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->entries[i].name);
    free(inventory->entries);
    *inventory = (struct inventory){0};
}

static int add_entry(struct inventory *inventory, int folder_fd, const char *name,
                     const struct naming *naming) {
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return 0;
    struct inventory_entry entry = {strdup(name), (uint64_t)status.st_size,
                                    timespec_ns(status.st_mtim)};
    if (!entry.name ||
        ARRAY_RESERVE(inventory->entries, inventory->capacity, inventory->count + 1) < 0) {
        free(entry.name);
        return -ENOMEM;
    }
    entry.is_own = naming_matches(naming, name, &entry.is_automatic);
    inventory->entries[inventory->count++] = entry;
    return 0;
}

static int note_mark(struct strings *kept, int folder_fd, const char *mark) {
    char name[NAME_MAX + 1];
    struct stat status;
    snprintf(name, sizeof name, "%.*s", (int)(strlen(mark) - strlen(KEEP_SUFFIX)), mark);
    if (faccessat(folder_fd, name, F_OK, 0) < 0 && errno == ENOENT &&
        fstatat(folder_fd, mark, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_size == 0)
        unlinkat(folder_fd, mark, 0);
    return strings_intern(kept, name) < 0 ? -ENOMEM : 0;
}

static int compare_ages(const void *left, const void *right) {
    const struct inventory_entry *a = left, *b = right;
    return COMPARE(a->modified_ns, b->modified_ns) ?: strcmp(a->name, b->name);
}

static int read_folder(struct inventory *inventory, DIR *folder) {
    CLEANUP(strings_release) struct strings kept = {0};
    struct naming naming = naming_make(NULL, 0, false);
    int fd = dirfd(folder), r = 0;
    for (struct dirent *entry; r == 0 && (errno = 0, entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (draft_remove_if_stale(fd, name))
            log_info("removed %s, which an interrupted write had left", name);
        else if (*name != '.' && ends_with(name, SNAPSHOT_SUFFIX))
            r = add_entry(inventory, fd, name, &naming);
        else if (ends_with(name, SNAPSHOT_SUFFIX KEEP_SUFFIX))
            r = note_mark(&kept, fd, name);
    }
    r = r ?: -errno;
    for (size_t i = 0; i < inventory->count && kept.count > 0; i++)
        inventory->entries[i].is_kept = strings_find(&kept, inventory->entries[i].name) >= 0;
    return r;
}

int inventory_take(struct inventory *inventory, int folder_fd) {
    CLEANUP(closep) int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(closedirp) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    int r = folder ? 0 : last_error();
    inventory_release(inventory);
    if (folder)
        r = fstat(take_fd(&fd), &inventory->folder) < 0 ? last_error()
                                                        : read_folder(inventory, folder);
    if (r < 0)
        inventory_release(inventory);
    else if (inventory->count > 1)
        qsort(inventory->entries, inventory->count, sizeof *inventory->entries, compare_ages);
    return r;
}

bool inventory_is_current(const struct inventory *inventory, int folder_fd) {
    struct stat now;
    return fstat(folder_fd, &now) == 0 && now.st_dev == inventory->folder.st_dev &&
           now.st_ino == inventory->folder.st_ino &&
           timespec_ns(now.st_ctim) == timespec_ns(inventory->folder.st_ctim);
}

json_object *inventory_read_header(int folder_fd, const char *name) {
    CLEANUP(buffer_release) struct buffer start = {0}, text = {0};
    CLEANUP(closep)
    int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct block block;
    int r = fd < 0 ? last_error() : -ENODATA;
    for (size_t size = 4 * KIB; r == -ENODATA && size <= SNAPSHOT_MAX_HEADER_BYTES; size *= 4) {
        ssize_t count = buffer_reserve(&start, size) ? pread(fd, start.data, size, 0) : -1;
        r = count < 0 ? -EIO : block_parse(start.data, (size_t)count, &block);
        if (count < (ssize_t)size)
            break;
    }
    if (r < 0 || block.type != BLOCK_HEADER || block_inflate(&block, &text) < 0)
        return NULL;
    return json_parse_object((const char *)text.data, text.size);
}
