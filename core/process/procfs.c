#include "core/process/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define MAX_FILE_BYTES MIB          // A status with 65,536 groups.
#define MAPS_PIECE_BYTES (32 * KIB) // More than a line with a path of escaped newlines.
#define PF_KTHREAD 0x00200000
#define CONTAINER_ID_DIGITS 64

DEFINE_CLEANUP(DIR, closedir)

static void unescape_newlines(char *path) {
    for (char *at = path; (at = strstr(at, "\\012"));) {
        *at++ = '\n';
        memmove(at, at + 3, strlen(at + 3) + 1);
    }
}

// Reads a number, and steps over the one character that ends it.
static uint64_t take_number(char **text, int base) {
    uint64_t value = strtoull(*text, text, base);
    *text += **text != 0;
    return value;
}

static bool parse_mapping(char *line, struct procfs_mapping *mapping) {
    mapping->start = take_number(&line, 16);
    mapping->end = take_number(&line, 16);
    if (strnlen(line, 5) < 5)
        return false;
    mapping->executable = line[2] == 'x';
    line += 5;
    mapping->offset = take_number(&line, 16);
    unsigned device_major = (unsigned)take_number(&line, 16);
    mapping->device = makedev(device_major, (unsigned)take_number(&line, 16));
    mapping->inode = take_number(&line, 10);
    line += strspn(line, " ");
    unescape_newlines(line);
    mapping->path = line;
    return true;
}

int procfs_visit_mappings(int proc_fd, uint32_t tid,
                          int (*visit)(void *context, const struct procfs_mapping *mapping),
                          void *context) {
    char piece[MAPS_PIECE_BYTES];
    snprintf(piece, sizeof piece, "%u/maps", tid);
    CLEANUP(closep) int fd = openat(proc_fd, piece, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return last_error();
    for (size_t size = 0; size < sizeof piece;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, piece + size, sizeof piece - size));
        if (count <= 0)
            return count < 0 ? last_error() : 0;
        size += (size_t)count;
        char *line = piece;
        for (char *end; (end = memchr(line, '\n', size - (size_t)(line - piece))); line = end + 1) {
            struct procfs_mapping mapping;
            *end = 0;
            int r = parse_mapping(line, &mapping) ? visit(context, &mapping) : -EBADMSG;
            if (r < 0)
                return r;
        }
        size -= (size_t)(line - piece);
        memmove(piece, line, size);
    }
    return -ENAMETOOLONG;
}

bool procfs_has(int proc_fd, uint32_t tid) {
    char path[16];
    snprintf(path, sizeof path, "%u", tid);
    return faccessat(proc_fd, path, F_OK, 0) == 0;
}

int procfs_read(int proc_fd, uint32_t pid, uint32_t tid, const char *name, struct buffer *text) {
    char path[96];
    if (tid != 0)
        snprintf(path, sizeof path, "%u/task/%u/%s", pid, tid, name);
    else
        snprintf(path, sizeof path, "%u/%s", pid, name);
    return buffer_read_file(text, proc_fd, path, MAX_FILE_BYTES);
}

bool procfs_read_comm(int proc_fd, uint32_t pid, uint32_t tid, char comm[COMM_BYTES],
                      struct buffer *text) {
    if (procfs_read(proc_fd, pid, tid, "comm", text) < 0 || text->size == 0)
        return false;
    snprintf(comm, COMM_BYTES, "%.*s", (int)text->size - 1, (char *)text->data);
    return true;
}

int procfs_list(int proc_fd, uint32_t pid, struct buffer *numbers) {
    char path[32] = ".";
    if (pid != 0)
        snprintf(path, sizeof path, "%u/task", pid);
    CLEANUP(closep) int fd = openat(proc_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(closedirp) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return last_error();
    take_fd(&fd);
    buffer_clear(numbers);
    for (struct dirent *entry; (entry = readdir(directory));) {
        uint32_t number = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (number != 0)
            buffer_put(numbers, &number, sizeof number);
    }
    return buffer_status(numbers);
}

int procfs_parse_stat(const char *text, struct procfs_stat *stat) {
    // The name may hold anything, but nothing after it holds a parenthesis.
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || strnlen(close, 4) < 4)
        return -EBADMSG;
    enum {
        FIRST = 4,
        FLAGS = 9,
        THREADS = 20,
        START_TIME = 22
    }; // As proc(5) numbers them.
    uint64_t fields[START_TIME + 1];
    char *at = (char *)close + 4;
    for (int i = FIRST; i <= START_TIME; i++)
        fields[i] = take_number(&at, 10);
    *stat = (struct procfs_stat){
        .state = close[2],
        .is_kernel_thread = fields[FLAGS] & PF_KTHREAD,
        .threads = (uint32_t)fields[THREADS],
        .start_ns = fields[START_TIME] * (NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK)),
    };
    snprintf(stat->comm, sizeof stat->comm, "%.*s", (int)(close - open - 1), open + 1);
    return 0;
}

uint32_t procfs_pid_namespace(int proc_fd) {
    struct stat status;
    return fstatat(proc_fd, "self/ns/pid", &status, 0) < 0 ? 0 : (uint32_t)status.st_ino;
}

uint32_t procfs_namespace_pid(int proc_fd, uint32_t pid) {
    CLEANUP(buffer_release) struct buffer status = {0};
    uint32_t innermost = 0;
    // The kernel escapes a newline in the name on the first line, so this label is its own.
    char *at = procfs_read(proc_fd, pid, 0, "status", &status) < 0
                   ? NULL
                   : strstr((char *)status.data, "\nNStgid:");
    for (at = at ? strchr(at, '\t') : NULL; at && *at == '\t';)
        innermost = (uint32_t)strtoul(at, &at, 10);
    return innermost;
}

// The unified hierarchy, unless the host keeps its processes in older ones.
static const char *choose_cgroup(const char *cgroups, size_t *length) {
    static const char *const labels[] = {"0::", "name=systemd:", "memory:", "pids:"};
    const char *path = "";
    *length = 0;
    for (size_t i = 0; i < ARRAY_SIZE(labels) && *length <= 1; i++) {
        for (const char *line = cgroups; *line; line += *line == '\n') {
            const char *found =
                after_prefix(line + (i > 0 ? strcspn(line, ":\n") + 1 : 0), labels[i]);
            if (found) {
                path = found;
                *length = strcspn(path, "\n");
            }
            line += strcspn(line, "\n");
        }
    }
    return path;
}

static bool is_unit(const char *name) {
    static const char *const suffixes[] = {".service", ".scope", ".socket", ".mount", ".swap"};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        if (ends_with(name, suffixes[i]))
            return true;
    return false;
}

// Docker, containerd, CRI-O and Podman all put the id into the path. The innermost one counts.
static void find_container(const char *name, struct identity *identity) {
    const char *named = after_prefix(name, "lxc.payload.");
    if (named)
        snprintf(identity->container, sizeof identity->container, "%.*s", CONTAINER_ID_DIGITS,
                 named);
    for (const char *at = name; *at && !strstr(name, "conmon");) {
        size_t digits = strspn(at, "0123456789abcdef");
        if (digits == CONTAINER_ID_DIGITS)
            snprintf(identity->container, sizeof identity->container, "%.*s", (int)digits, at);
        at += digits ?: 1;
    }
}

// The outermost unit is the host's. Anything below it belongs to a user's or a container's manager.
static void interpret_cgroup(struct identity *identity) {
    for (const char *at = identity->cgroup; *at; at += *at == '/') {
        char name[sizeof identity->unit];
        size_t length = strcspn(at, "/");
        snprintf(name, sizeof name, "%.*s", (int)length, at);
        if (!*identity->unit && is_unit(name))
            memcpy(identity->unit, name, strlen(name) + 1);
        find_container(name, identity);
        at += length;
    }
}

struct identity *identity_parse(uint32_t uid, const char *cgroups) {
    size_t length;
    const char *cgroup = choose_cgroup(cgroups, &length);
    struct identity *identity = calloc(1, sizeof *identity + length + 1);
    if (!identity)
        return NULL;
    identity->uid = uid;
    memcpy(identity->cgroup, cgroup, length);
    interpret_cgroup(identity);
    return identity;
}

// The folder's owner is the effective user, even where the files in it are root's. Asking that way
// costs a fraction of having the kernel print `status`.
struct identity *identity_read(int proc_fd, uint32_t pid, bool with_cgroup) {
    CLEANUP(buffer_release) struct buffer cgroups = {0};
    struct stat folder;
    char path[32];
    snprintf(path, sizeof path, "%u", pid);
    if (fstatat(proc_fd, path, &folder, 0) < 0)
        return NULL;
    if (!with_cgroup)
        return identity_parse(folder.st_uid, "");
    int r = procfs_read(proc_fd, pid, 0, "cgroup", &cgroups);
    if (r == -ESRCH || (r < 0 && !procfs_has(proc_fd, pid)))
        return NULL;
    struct identity *identity = identity_parse(folder.st_uid, r < 0 ? "" : (char *)cgroups.data);
    // The older hierarchies show a task that has exited in their root.
    snprintf(path, sizeof path, "%u/ns/mnt", pid);
    if (identity && streq(identity->cgroup, "/") &&
        faccessat(proc_fd, path, F_OK, AT_EACCESS) < 0 && errno == ENOENT)
        identity->cgroup[0] = 0;
    return identity;
}

size_t identity_memory_bytes(const struct identity *identity) {
    return identity ? sizeof *identity + strlen(identity->cgroup) + 1 : 0;
}

struct identity *identity_copy(const struct identity *identity) {
    if (!identity)
        return NULL;
    size_t size = identity_memory_bytes(identity);
    struct identity *copy = malloc(size);
    return copy ? memcpy(copy, identity, size) : NULL;
}
