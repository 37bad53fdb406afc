// A deletion lists itself and then looks for the mark. keep_set makes the mark and then looks at
// the list. So at least one of them sees the other, and no lock is held while the disk is used.
#include "daemon/snapshots/folder/keep.h"

#include "core/base/hash.h"
#include "core/format/snapshot.h"
#include "daemon/base/lock.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

struct deletion {
    const char *name;
    struct deletion *prev, *next;
};

struct mark_name {
    char text[PATH_MAX + sizeof KEEP_SUFFIX];
};

static pthread_mutex_t deletions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct deletion *deletions;

static struct mark_name mark_of(const char *name) {
    struct mark_name mark;
    snprintf(mark.text, sizeof mark.text, "%s" KEEP_SUFFIX, name);
    return mark;
}

static void begin_deletion(struct deletion *deletion) {
    LOCKED(&deletions_lock);
    DL_APPEND(deletions, deletion);
}

static void end_deletion(struct deletion *deletion) {
    LOCKED(&deletions_lock);
    DL_DELETE(deletions, deletion);
}

static bool is_being_deleted(const char *name) {
    LOCKED(&deletions_lock);
    for (const struct deletion *deletion = deletions; deletion; deletion = deletion->next)
        if (streq(deletion->name, name))
            return true;
    return false;
}

int keep_delete_unless_kept(int folder_fd, const char *name) {
    struct deletion deletion = {.name = name};
    int r = 0;
    begin_deletion(&deletion);
    if (faccessat(folder_fd, mark_of(name).text, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        r = -EBUSY;
    else if (unlinkat(folder_fd, name, 0) < 0)
        r = last_error();
    end_deletion(&deletion);
    return r;
}

static bool is_in_folder(int folder_fd, const char *path) {
    char copy[PATH_MAX];
    struct stat ours, theirs;
    snprintf(copy, sizeof copy, "%s", path);
    return fstat(folder_fd, &ours) == 0 && stat(dirname(copy), &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

static bool is_snapshot(int folder_fd, const char *name) {
    struct stat status;
    return ends_with(name, SNAPSHOT_SUFFIX) &&
           fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode);
}

static int add_mark(int folder_fd, const char *name) {
    CLEANUP(closep)
    int fd = openat(folder_fd, mark_of(name).text,
                    O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0644);
    return fd < 0 ? last_error() : 0;
}

static int remove_mark(int folder_fd, const char *name) {
    if (unlinkat(folder_fd, mark_of(name).text, 0) < 0 && errno != ENOENT)
        return last_error();
    return 0;
}

int keep_set(const char *folder, const char *file, bool is_kept, struct error *error) {
    CLEANUP(closep) int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *slash = strrchr(file, '/');
    const char *name = slash ? slash + 1 : file;
    if ((slash && !is_in_folder(folder_fd, file)) || !is_snapshot(folder_fd, name))
        return error_set(error, -ENOENT,
                         "%.300s is not a snapshot in %s. `profctl list` shows those there", file,
                         folder);
    int r = is_kept ? add_mark(folder_fd, name) : remove_mark(folder_fd, name);
    if (r < 0)
        return error_set(error, r, "can't change %s/%s" KEEP_SUFFIX ": %s", folder, name,
                         strerror(-r));
    // If it is lost, the next inventory removes the mark.
    if (is_kept && (is_being_deleted(name) || !is_snapshot(folder_fd, name)))
        return error_set(error, -ENOENT,
                         "retention was just deleting %.300s. `profctl list` shows if it is left",
                         name);
    (void)fsync(folder_fd);
    return 0;
}
