#include "core/process/locate.h"

#include "core/process/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#define MAX_VDSO_BYTES (128 * KIB)

// Opening a FIFO or a device has effects, so a name is first opened as a mere handle.
static int open_handle(int root_fd, const char *path, int flags) {
    struct open_how how = {.flags = (uint64_t)(O_PATH | O_CLOEXEC | flags),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd = -1;
    errno = EAGAIN; // What a concurrent rename anywhere gives.
    for (int tries = 0; fd < 0 && errno == EAGAIN && tries < 3; tries++)
        fd = syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    return fd < 0 ? last_error() : (int)fd;
}

static int reopen(int proc_fd, int fd, int flags) {
    char path[32];
    snprintf(path, sizeof path, "self/fd/%d", fd);
    int other = openat(proc_fd, path, flags | O_CLOEXEC);
    return other < 0 ? last_error() : other;
}

int locate_open_handle(int proc_fd, int handle) {
    return reopen(proc_fd, handle, O_RDONLY | O_NONBLOCK);
}

bool locate_make_safe_to_hold(int proc_fd, int *fd) {
    struct statfs file_system;
    if (fstatfs(*fd, &file_system) == 0 && file_system.f_type != FUSE_SUPER_MAGIC &&
        file_system.f_type != OVERLAYFS_SUPER_MAGIC)
        return false;
    int handle = reopen(proc_fd, *fd, O_PATH);
    closep(fd);
    *fd = handle;
    return true;
}

static int open_if_regular(int proc_fd, int handle, const struct stat *status) {
    if (!S_ISREG(status->st_mode))
        return -EINVAL;
    // Reading some of their files, such as kmsg and trace_pipe, takes the data from someone else.
    struct statfs file_system;
    if (status->st_blocks == 0 && fstatfs(handle, &file_system) == 0 &&
        (file_system.f_type == PROC_SUPER_MAGIC || file_system.f_type == SYSFS_MAGIC ||
         file_system.f_type == TRACEFS_MAGIC || file_system.f_type == DEBUGFS_MAGIC))
        return -EINVAL;
    return locate_open_handle(proc_fd, handle);
}

static int open_root(int proc_fd, uint32_t pid) {
    char path[32] = "self/root";
    if (pid != 0)
        snprintf(path, sizeof path, "%u/root", pid);
    int fd = openat(proc_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? last_error() : fd;
}

static int open_in_root(int proc_fd, uint32_t pid, const char *path) {
    CLEANUP(closep) int root = open_root(proc_fd, pid);
    return root < 0 ? root : open_handle(root, path, 0);
}

// For a file whose stat differs from the mapping's key.
static bool maps_with_key(int proc_fd, int fd, const struct mapped_file *file) {
    struct file_key key = {0};
    int r = file->is_recorded ? file_key_as_recorded(fd, &key) : -ENODATA;
    if (r == 0 && key.generation != file->key.generation)
        return false;
    if (r < 0)
        r = file_key_as_listed(proc_fd, fd, &key);
    return r == 0 && key.device == file->key.device && key.inode == file->key.inode;
}

// ext4 and XFS hand a deleted file's number to the next new one at once.
static bool has_other_generation(int fd, struct file_key key) {
    long generation = 0;
    return key.generation != 0 && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
           (uint32_t)generation != (uint32_t)key.generation;
}

static int open_if_same(int proc_fd, int handle, const struct mapped_file *file,
                        struct locate_shortcut shortcut) {
    struct stat status;
    if (fstat(handle, &status) < 0)
        return last_error();
    if (shortcut.is_known && shortcut.is_known(shortcut.context, &status))
        return -EEXIST;
    bool stat_agrees = status.st_dev == file->key.device && status.st_ino == file->key.inode;
    // Only file systems without a device of their own have two sets of numbers.
    if (!stat_agrees && major(status.st_dev) != 0)
        return -ESTALE;
    CLEANUP(closep) int fd = open_if_regular(proc_fd, handle, &status);
    if (fd < 0)
        return fd;
    if (!stat_agrees && !maps_with_key(proc_fd, fd, file))
        return -ESTALE;
    return has_other_generation(fd, file->key) ? -ESTALE : take_fd(&fd);
}

struct mapping_link {
    char path[80];
};

static struct mapping_link link_to_mapping(uint32_t tid, uint64_t start, uint64_t end) {
    struct mapping_link link;
    snprintf(link.path, sizeof link.path, "%u/map_files/%" PRIx64 "-%" PRIx64, tid, start, end);
    return link;
}

// The ways to a mapped file, surest first.
enum route {
    ROUTE_MAPPING, // It finds a deleted file or a memfd, but only while the mapping is unchanged.
    ROUTE_THEIR_ROOT,
    ROUTE_EXECUTABLE,
    ROUTE_OUR_ROOT,
    ROUTES
};

static int take_route(int proc_fd, const struct mapped_file *file, enum route route) {
    if (route == ROUTE_THEIR_ROOT)
        return open_in_root(proc_fd, file->tid, file->path);
    if (route == ROUTE_OUR_ROOT)
        return open_in_root(proc_fd, 0, file->path);
    struct mapping_link link = link_to_mapping(file->tid, file->start, file->end);
    if (route == ROUTE_EXECUTABLE)
        snprintf(link.path, sizeof link.path, "%u/exe", file->tid);
    int handle = openat(proc_fd, link.path, O_PATH | O_CLOEXEC);
    return handle < 0 ? last_error() : handle;
}

int locate_mapped_file(int proc_fd, const struct mapped_file *file,
                       struct locate_shortcut shortcut) {
    int fd = -ENOENT;
    for (enum route route = 0; route < ROUTES && fd < 0 && fd != -EEXIST; route++) {
        CLEANUP(closep) int handle = take_route(proc_fd, file, route);
        fd = handle < 0 ? handle : open_if_same(proc_fd, handle, file, shortcut);
    }
    return fd;
}

int locate_stat_mapping(int proc_fd, uint32_t tid, uint64_t start, uint64_t end,
                        struct file_key *key) {
    struct mapping_link link = link_to_mapping(tid, start, end);
    struct statx status;
    if (statx(proc_fd, link.path, AT_STATX_DONT_SYNC, STATX_INO, &status) < 0)
        return last_error();
    *key = (struct file_key){.device = makedev(status.stx_dev_major, status.stx_dev_minor),
                             .inode = status.stx_ino};
    return 0;
}

int locate_copy_memory(uint32_t pid, uint64_t start, uint64_t end) {
    size_t size = (size_t)MIN(end - start, MAX_VDSO_BYTES);
    CLEANUP(freep) void *copy = malloc(size);
    CLEANUP(closep) int fd = memfd_create("vdso", MFD_CLOEXEC);
    struct iovec local = {copy, size}, remote = {(void *)(uintptr_t)start, size};
    if (!copy || fd < 0 || process_vm_readv((pid_t)pid, &local, 1, &remote, 1, 0) != (ssize_t)size)
        return last_error();
    return io_write_all(fd, copy, size) ?: take_fd(&fd);
}

static struct credentials credentials_of(int proc_fd, struct locate_owner owner) {
    struct credentials credentials = {.uid = owner.uid};
    if (owner.tid != 0)
        credentials_read(proc_fd, owner.tid, &credentials);
    return credentials;
}

static int open_if_permitted(int proc_fd, const struct credentials *credentials, int handle,
                             struct stat *status) {
    if (fstat(handle, status) < 0)
        return last_error();
    if (!access_permits(credentials, handle, R_OK))
        return -EACCES;
    return open_if_regular(proc_fd, handle, status);
}

struct candidates {
    int proc_fd;
    int root_fd;
    struct credentials credentials;
    int *fds;
    size_t count;
    struct stat found[IO_MAX_FDS];
};

static void try_candidate(struct candidates *candidates, int flags, const struct buffer *path) {
    if (path->failed || candidates->count == IO_MAX_FDS)
        return;
    // Most don't exist, and the kernel's own walk says so sooner than ours.
    CLEANUP(closep) int existing = open_handle(candidates->root_fd, (char *)path->data, flags);
    struct stat status;
    if (existing < 0 || fstat(existing, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    CLEANUP(closep)
    int handle = access_walk(&candidates->credentials, candidates->root_fd, (char *)path->data);
    if (handle < 0)
        return;
    CLEANUP(closep)
    int fd = open_if_permitted(candidates->proc_fd, &candidates->credentials, handle, &status);
    if (fd < 0)
        return;
    for (size_t i = 0; i < candidates->count; i++)
        if (candidates->found[i].st_dev == status.st_dev &&
            candidates->found[i].st_ino == status.st_ino)
            return;
    candidates->found[candidates->count] = status;
    candidates->fds[candidates->count++] = take_fd(&fd);
}

static void search_root(struct candidates *candidates, int root_fd, struct debug_names names) {
    static const struct {
        const char *before; // The module's folder.
        const char *after;
    } places[] = {
        {.before = "", .after = "/.debug/"},
        {.before = "", .after = "/"},
        {.before = "/usr/lib/debug", .after = "/"},
    };
    CLEANUP(buffer_release) struct buffer path = {0};
    size_t digits = strspn(names.build_id, "0123456789abcdef");
    candidates->root_fd = root_fd;
    if (digits > 2 && names.build_id[digits] == 0) {
        buffer_printf(&path, "/usr/lib/debug/.build-id/%.2s/%s.debug", names.build_id,
                      names.build_id + 2);
        try_candidate(candidates, 0, &path);
    }
    const char *slash = strrchr(names.path, '/');
    if (!slash || !*names.link || strchr(names.link, '/'))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        buffer_clear(&path);
        buffer_printf(&path, "%s%.*s%s%s", places[i].before, (int)(slash - names.path), names.path,
                      places[i].after, names.link);
        try_candidate(candidates, O_NOFOLLOW, &path);
    }
}

size_t locate_debug_files(int proc_fd, struct locate_owner owner, struct debug_names names,
                          int fds[IO_MAX_FDS]) {
    struct candidates candidates = {
        .proc_fd = proc_fd, .credentials = credentials_of(proc_fd, owner), .fds = fds};
    CLEANUP(closep) int their_root = owner.tid != 0 ? open_root(proc_fd, owner.tid) : -ESRCH;
    CLEANUP(closep) int our_root = open_root(proc_fd, 0);
    if (their_root >= 0)
        search_root(&candidates, their_root, names);
    // A process with a root of its own is nobody on the host, whatever its uid.
    if (their_root >= 0 || owner.is_in_container)
        candidates.credentials = CREDENTIALS_OF_ANYONE;
    if (our_root >= 0)
        search_root(&candidates, our_root, names);
    return candidates.count;
}

int locate_temporary_folder(int proc_fd, uint32_t tid) {
    struct credentials credentials = CREDENTIALS_OF_ANYONE;
    credentials_read(proc_fd, tid, &credentials);
    CLEANUP(closep) int root = open_root(proc_fd, tid);
    if (root < 0)
        return root;
    CLEANUP(closep) int folder = access_walk(&credentials, root, "/tmp");
    if (folder < 0)
        return folder;
    return access_permits(&credentials, folder, X_OK) ? take_fd(&folder) : -EACCES;
}

int locate_jit_map(int proc_fd, int folder_fd, uint32_t namespace_pid, uint32_t uid,
                   uint64_t not_before_ns) {
    char name[32];
    struct stat status;
    snprintf(name, sizeof name, "perf-%u.map", namespace_pid);
    CLEANUP(closep) int handle = open_handle(folder_fd, name, O_NOFOLLOW);
    if (handle < 0)
        return handle;
    CLEANUP(closep)
    int fd = open_if_permitted(proc_fd, &(struct credentials){.uid = uid}, handle, &status);
    if (fd < 0)
        return fd;
    // A second link could be anyone's, to a file of root's.
    if ((status.st_uid != uid && status.st_uid != 0) || status.st_nlink > 1)
        return -EACCES;
    return timespec_ns(status.st_mtim) < not_before_ns ? -ESTALE : take_fd(&fd);
}
