#include "core/files/draft.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define PREFIX ".profd-"
#define SUFFIX ".partial"
#define MAX_TRIES 8

int draft_open(struct draft *draft, int folder_fd, mode_t mode) {
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        struct stat status;
        *draft = (struct draft){.folder_fd = folder_fd};
        snprintf(draft->name, sizeof draft->name, PREFIX "%d-%jx" SUFFIX, gettid(),
                 (uintmax_t)clock_ns(CLOCK_REALTIME));
        draft->fd = openat(folder_fd, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (draft->fd < 0)
            return last_error();
        // Before the lock, a cleaner can take it for stale. Without locks, none does.
        if ((flock(draft->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
            fstat(draft->fd, &status) == 0 && status.st_nlink > 0)
            return 0;
        draft_release(draft);
    }
    return -EBUSY;
}

static int give_name(const struct draft *draft, const char *name, bool may_replace) {
    int fd = draft->folder_fd;
    if (renameat2(fd, draft->name, fd, name, may_replace ? 0 : RENAME_NOREPLACE) == 0)
        return 0;
    // NFS can't rename without replacing, but it can link.
    if (errno != EINVAL || linkat(fd, draft->name, fd, name, 0) < 0)
        return last_error();
    unlinkat(fd, draft->name, 0);
    return 0;
}

int draft_publish(struct draft *draft, const char *name, bool may_replace) {
    int r = fsync(draft->fd) < 0 ? last_error() : give_name(draft, name, may_replace);
    if (r < 0)
        return r;
    *draft->name = 0;
    // Some file systems can't sync a folder, and neither can a descriptor that can't read it.
    return fsync(draft->folder_fd) < 0 && errno != EINVAL && errno != EBADF ? last_error() : 0;
}

void draft_release(struct draft *draft) {
    if (draft->fd >= 0 && *draft->name)
        unlinkat(draft->folder_fd, draft->name, 0);
    closep(&draft->fd);
}

bool draft_remove_if_stale(int folder_fd, const char *name) {
    if (!after_prefix(name, PREFIX) || !ends_with(name, SUFFIX))
        return false;
    // On NFS, an exclusive lock needs a descriptor that can write.
    CLEANUP(closep) int fd = openat(folder_fd, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && unlinkat(folder_fd, name, 0) == 0;
}
