#include "daemon/rules/cgroup.h"

#include <dirent.h>
#include <fcntl.h>

#define MAX_DEPTH 16

DEFINE_CLEANUP(DIR, closedir)

static int open_root(void) {
    static const char *const roots[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        CLEANUP(closep) int fd = open(roots[i], O_PATH | O_CLOEXEC);
        if (faccessat(fd, "cgroup.controllers", F_OK, 0) == 0)
            return take_fd(&fd);
    }
    return -ENOENT;
}

int cgroup_check(struct error *error) {
    CLEANUP(closep) int fd = open_root();
    if (fd < 0)
        return error_set(error, fd,
                         "Unit= needs cgroup v2. Boot with systemd.unified_cgroup_hierarchy=1");
    return 0;
}

// Only slices are searched: what is below a unit belongs to another manager.
static int find_unit(int parent_fd, const char *slice, const char *unit, int depth) {
    CLEANUP(closep) int fd = openat(parent_fd, slice, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    int found = openat(fd, unit, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (found >= 0 || depth == MAX_DEPTH)
        return found;
    CLEANUP(closedirp) DIR *folder = fdopendir(fd);
    if (!folder)
        return -1;
    take_fd(&fd);
    for (struct dirent *entry; found < 0 && (entry = readdir(folder));)
        if (ends_with(entry->d_name, ".slice"))
            found = find_unit(dirfd(folder), entry->d_name, unit, depth + 1);
    return found;
}

int cgroup_open(struct rule *rule, const char *file, int flags) {
    CLEANUP(closep) int root_fd = open_root();
    CLEANUP(closep) int unit_fd = find_unit(root_fd, ".", rule->config.unit, 0);
    if (unit_fd < 0) {
        snprintf(rule->trouble, sizeof rule->trouble, "the unit is not running");
        return -1;
    }
    *rule->trouble = 0;
    int fd = openat(unit_fd, file, flags | O_CLOEXEC);
    if (fd < 0)
        snprintf(rule->trouble, sizeof rule->trouble, "can't open the unit's %s: %m", file);
    return fd;
}
