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

// Closes HANDLE, which may be -errno.
static int open_if_regular(int proc_fd, int handle, struct stat *status) {
    CLEANUP(closep) int owned = handle;
    if (owned < 0)
        return owned;
    if (fstat(owned, status) < 0)
        return last_error();
    if (!S_ISREG(status->st_mode))
        return -EINVAL;
    // Reading some of their files, such as kmsg and trace_pipe, takes the data from someone else.
    struct statfs file_system;
    if (status->st_blocks == 0 && fstatfs(owned, &file_system) == 0 &&
        (file_system.f_type == PROC_SUPER_MAGIC || file_system.f_type == SYSFS_MAGIC ||
         file_system.f_type == TRACEFS_MAGIC || file_system.f_type == DEBUGFS_MAGIC))
        return -EINVAL;
    return locate_open_handle(proc_fd, owned);
}

static int open_root(int proc_fd, uint32_t pid) {
    char path[32] = "self/root";
    if (pid != 0)
        snprintf(path, sizeof path, "%u/root", pid);
    int fd = openat(proc_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? last_error() : fd;
}

static int open_in_root(int proc_fd, uint32_t pid, const char *path, int flags) {
    CLEANUP(closep) int root = open_root(proc_fd, pid);
    return root < 0 ? root : open_handle(root, path, flags);
}

// overlayfs and btrfs give stat other numbers than they give a mapping. So map it, and ask.
static bool maps_as(int proc_fd, int fd, struct file_key key) {
    CLEANUP(buffer_release) struct buffer maps = {0};
    void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (address == MAP_FAILED)
        return false;
    int r = buffer_read_file(&maps, proc_fd, "self/maps", 16 * MIB);
    munmap(address, 1);
    struct procfs_mapping mapping;
    for (char *text = (char *)maps.data; r == 0 && procfs_next_mapping(&text, &mapping);)
        if (mapping.start <= (uintptr_t)address && (uintptr_t)address < mapping.end)
            return mapping.device == key.device && mapping.inode == key.inode;
    return false;
}

static int open_if_same(int proc_fd, int handle, struct file_key key) {
    struct stat status = {0};
    CLEANUP(closep) int fd = open_if_regular(proc_fd, handle, &status);
    if (fd < 0)
        return fd;
    if ((status.st_dev != key.device || status.st_ino != key.inode) && !maps_as(proc_fd, fd, key))
        return -ESTALE;
    // ext4 and XFS hand a deleted file's number to the next new one at once.
    long generation = 0;
    if (key.generation != 0 && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
        (uint32_t)generation != (uint32_t)key.generation)
        return -ESTALE;
    return take_fd(&fd);
}

int locate_mapped_file(int proc_fd, const struct mapped_file *file) {
    char path[80];
    // This alone finds a deleted file or a memfd, but only while the mapping is unchanged.
    snprintf(path, sizeof path, "%u/map_files/%" PRIx64 "-%" PRIx64, file->pid, file->start,
             file->end);
    int fd = open_if_same(proc_fd, openat(proc_fd, path, O_PATH | O_CLOEXEC), file->key);
    if (fd < 0)
        fd = open_if_same(proc_fd, open_in_root(proc_fd, file->pid, file->path, 0), file->key);
    snprintf(path, sizeof path, "%u/exe", file->pid);
    if (fd < 0)
        fd = open_if_same(proc_fd, openat(proc_fd, path, O_PATH | O_CLOEXEC), file->key);
    if (fd < 0)
        fd = open_if_same(proc_fd, open_in_root(proc_fd, 0, file->path, 0), file->key);
    return fd;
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

struct candidates {
    int proc_fd;
    int root_fd;
    int *fds;
    size_t count;
    struct stat found[IO_MAX_FDS];
};

static void try_candidate(struct candidates *candidates, int flags, struct buffer *path) {
    struct stat status = {0};
    int handle =
        path->failed ? -ENOMEM : open_handle(candidates->root_fd, (char *)path->data, flags);
    CLEANUP(closep) int fd = open_if_regular(candidates->proc_fd, handle, &status);
    buffer_clear(path);
    for (size_t i = 0; i < candidates->count; i++)
        if (candidates->found[i].st_dev == status.st_dev &&
            candidates->found[i].st_ino == status.st_ino)
            return;
    if (fd >= 0 && candidates->count < IO_MAX_FDS) {
        candidates->found[candidates->count] = status;
        candidates->fds[candidates->count++] = take_fd(&fd);
    }
}

static void search_root(struct candidates *candidates, uint32_t pid, const char *module,
                        const char *build_id, const char *link) {
    static const char *const places[][2] = {{"", "/.debug/"}, {"", "/"}, {"/usr/lib/debug", "/"}};
    CLEANUP(closep) int root = open_root(candidates->proc_fd, pid);
    CLEANUP(buffer_release) struct buffer path = {0};
    const char *slash = strrchr(module, '/');
    candidates->root_fd = root;
    if (root >= 0 && strlen(build_id) > 2 && !build_id[strspn(build_id, "0123456789abcdef")]) {
        buffer_printf(&path, "/usr/lib/debug/.build-id/%.2s/%s.debug", build_id, build_id + 2);
        try_candidate(candidates, 0, &path);
    }
    for (size_t i = 0; i < ARRAY_SIZE(places) && root >= 0 && slash && *link && !strchr(link, '/');
         i++) {
        buffer_printf(&path, "%s%.*s%s%s", places[i][0], (int)(slash - module), module,
                      places[i][1], link);
        try_candidate(candidates, O_NOFOLLOW, &path);
    }
}

size_t locate_debug_files(int proc_fd, uint32_t pid, const char *path, const char *build_id,
                          const char *link, int fds[IO_MAX_FDS]) {
    struct candidates candidates = {.proc_fd = proc_fd, .fds = fds};
    if (pid != 0)
        search_root(&candidates, pid, path, build_id, link);
    search_root(&candidates, 0, path, build_id, link);
    return candidates.count;
}

int locate_temporary_folder(int proc_fd, uint32_t pid) {
    return open_in_root(proc_fd, pid, "/tmp", O_DIRECTORY);
}

int locate_jit_map(int proc_fd, int folder_fd, uint32_t namespace_pid, uint32_t uid,
                   uint64_t not_before_ns) {
    char name[32];
    struct stat status = {0};
    snprintf(name, sizeof name, "perf-%u.map", namespace_pid);
    CLEANUP(closep)
    int fd = open_if_regular(proc_fd, open_handle(folder_fd, name, O_NOFOLLOW), &status);
    if (fd < 0)
        return fd;
    // A second link could be anyone's, to a file of root's.
    if ((status.st_uid != uid && status.st_uid != 0) || status.st_nlink > 1)
        return -EACCES;
    return timespec_ns(status.st_mtim) < not_before_ns ? -ESTALE : take_fd(&fd);
}
