#include "core/process/access.h"

#include "core/process/procfs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define MAX_LINKS 16

// Reads the numbers after LABEL in /proc/PID/status, and returns how many it stored.
static size_t read_ids(const char *status, const char *label, uint32_t *ids, size_t most) {
    const char *line = strstr(status, label);
    if (!line)
        return 0;
    char *at = (char *)line + strlen(label);
    size_t count = 0;
    for (at += strspn(at, " \t"); count < most && *at >= '0' && *at <= '9'; at += strspn(at, " \t"))
        ids[count++] = (uint32_t)strtoul(at, &at, 10);
    return count;
}

void credentials_read(int proc_fd, uint32_t tid, struct credentials *credentials) {
    enum {
        FOR_FILES = 3, // After the real, effective and saved ids.
        KINDS
    };
    CLEANUP(buffer_release) struct buffer text = {0};
    uint32_t uids[KINDS];
    uint32_t gids[KINDS];
    if (procfs_read(proc_fd, tid, 0, "status", &text) < 0)
        return;
    const char *status = (const char *)text.data;
    if (read_ids(status, "\nUid:", uids, KINDS) < KINDS ||
        read_ids(status, "\nGid:", gids, KINDS) < KINDS)
        return;
    credentials->uid = uids[FOR_FILES];
    credentials->groups[0] = gids[FOR_FILES];
    credentials->group_count =
        1 + read_ids(status, "\nGroups:", credentials->groups + 1, CREDENTIALS_MAX_GROUPS - 1);
}

static bool is_in_group(const struct credentials *credentials, uint32_t gid) {
    for (size_t i = 0; i < credentials->group_count; i++)
        if (credentials->groups[i] == gid)
            return true;
    return false;
}

static bool has_acl(int handle) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    return getxattr(path, "system.posix_acl_access", NULL, 0) > 0;
}

bool access_permits(const struct credentials *credentials, int handle, int wanted) {
    struct stat status;
    if (credentials->uid == 0)
        return true;
    if (fstat(handle, &status) < 0)
        return false;
    bool owner_may = status.st_mode & (mode_t)wanted << 6;
    bool group_may = status.st_mode & (mode_t)wanted << 3;
    bool others_may = status.st_mode & (mode_t)wanted;
    if (status.st_uid == credentials->uid)
        return owner_may;
    if (has_acl(handle))
        return false;
    // Our list of their groups may be incomplete, so the group's bits count in either case.
    return group_may && (others_may || is_in_group(credentials, status.st_gid));
}

struct walk {
    int root_fd;
    int handle;   // Of where it has got to.
    size_t depth; // Below the root.
    int links;
    char rest[2 * PATH_MAX];
};

static void walk_release(struct walk *walk) {
    closep(&walk->handle);
}

static int go_to_root(struct walk *walk) {
    closep(&walk->handle);
    walk->depth = 0;
    walk->handle = fcntl(walk->root_fd, F_DUPFD_CLOEXEC, 0);
    return walk->handle < 0 ? last_error() : 0;
}

// Puts the link's target in front of what is left to walk.
static int follow_link(struct walk *walk, int link) {
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof target);
    size_t rest_bytes = strlen(walk->rest) + 1;
    if (length <= 0)
        return last_error();
    if (++walk->links > MAX_LINKS || (size_t)length + rest_bytes > sizeof walk->rest)
        return -ELOOP;
    memmove(walk->rest + length, walk->rest, rest_bytes);
    memcpy(walk->rest, target, (size_t)length);
    return target[0] == '/' ? go_to_root(walk) : 0;
}

static int step(struct walk *walk, const char *name) {
    bool is_up = streq(name, "..");
    if (streq(name, ".") || (is_up && walk->depth == 0))
        return 0;
    CLEANUP(closep) int next = openat(walk->handle, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (next < 0 || fstat(next, &status) < 0)
        return last_error();
    if (S_ISLNK(status.st_mode))
        return follow_link(walk, next);
    closep(&walk->handle);
    walk->handle = take_fd(&next);
    walk->depth = is_up ? walk->depth - 1 : walk->depth + 1;
    return 0;
}

// Moves the first name out of walk->rest. It is empty at the end.
static int take_name(struct walk *walk, char name[NAME_MAX + 1]) {
    const char *start = walk->rest + strspn(walk->rest, "/");
    size_t length = strcspn(start, "/");
    if (length > NAME_MAX)
        return -ENAMETOOLONG;
    memcpy(name, start, length);
    name[length] = 0;
    memmove(walk->rest, start + length, strlen(start + length) + 1);
    return 0;
}

int access_walk(const struct credentials *credentials, int root_fd, const char *path) {
    CLEANUP(walk_release) struct walk walk = {.root_fd = root_fd, .handle = -1};
    if (strlen(path) >= sizeof walk.rest)
        return -ENAMETOOLONG;
    memcpy(walk.rest, path, strlen(path) + 1);
    int r = go_to_root(&walk);
    while (r == 0) {
        char name[NAME_MAX + 1];
        r = take_name(&walk, name);
        if (r < 0)
            return r;
        if (!*name)
            return take_fd(&walk.handle);
        if (!access_permits(credentials, walk.handle, X_OK))
            return -EACCES;
        r = step(&walk, name);
    }
    return r;
}
