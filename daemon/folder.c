#include "daemon/folder.h"

#include "core/base/io.h"
#include "core/format/snapshot.h"
#include "daemon/control.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define FILE_MODE 0640
#define MAX_NAME_TRIES 1000
#define HEADER_READ_BYTES (256 * KIB)

// HOST-20270102T143107.123Z: unique across a fleet, and in order of time.
static void make_stem(uint64_t wall_ns, char *stem, size_t size) {
    struct utsname names;
    struct tm fields;
    char date[32];
    uname(&names);
    for (char *at = names.nodename; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == names.nodename || !strchr(".-", *at)))
            *at = '_';
    strftime(date, sizeof date, "%Y%m%dT%H%M%S",
             gmtime_r(&(time_t){(time_t)(wall_ns / NS_PER_SEC)}, &fields));
    snprintf(stem, size, "%s-%s.%03uZ", names.nodename, date,
             (unsigned)(wall_ns / NS_PER_MS % 1000));
}

static int write_durably(int fd, const struct buffer *head, const struct buffer *body) {
    (void)!fchown(fd, (uid_t)-1, control_group());
    (void)fchmod(fd, FILE_MODE);
    int r = io_write_all(fd, head->data, head->size) ?: io_write_all(fd, body->data, body->size);
    return r == 0 && fsync(fd) < 0 ? last_error() : r;
}

static int publish(int folder_fd, const char *hidden, const char *stem, char *name, size_t size) {
    for (int tries = 0; tries < MAX_NAME_TRIES; tries++) {
        snprintf(name, size, "%s%s%.0d" SNAPSHOT_SUFFIX, stem, tries ? "_" : "", tries);
        if (renameat2(folder_fd, hidden, folder_fd, name, RENAME_NOREPLACE) == 0)
            return 0;
        // NFS can't rename without replacing, but it can link.
        if (errno == EINVAL && linkat(folder_fd, hidden, folder_fd, name, 0) == 0)
            return unlinkat(folder_fd, hidden, 0) < 0 ? last_error() : 0;
        if (errno != EEXIST)
            break;
    }
    return last_error();
}

int folder_save(const char *folder, uint64_t wall_ns, const struct buffer *head,
                const struct buffer *body, char path[PATH_MAX], struct error *error) {
    char stem[128], hidden[NAME_MAX], name[NAME_MAX];
    make_stem(wall_ns, stem, sizeof stem);
    snprintf(hidden, sizeof hidden, ".%s.%d.partial", stem, gettid());
    if (mkdir(folder, 0750) == 0)
        (void)!chown(folder, (uid_t)-1, control_group());
    CLEANUP(closep) int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(closep)
    int fd = folder_fd < 0
                 ? -1
                 : openat(folder_fd, hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = fd < 0 ? last_error() : write_durably(fd, head, body) ?: publish(folder_fd, hidden, stem, name, sizeof name);
    if (r < 0 && fd >= 0)
        unlinkat(folder_fd, hidden, 0);
    if (r == 0 && fsync(folder_fd) < 0)
        r = last_error();
    if (r < 0)
        return error_set(
            error, r,
            "can't save a snapshot in %s: %s. The history is intact: mend that, and try again",
            folder, strerror(-r));
    snprintf(path, PATH_MAX, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
    return 0;
}

static int is_snapshot(const struct dirent *entry) {
    return entry->d_name[0] != '.' && ends_with(entry->d_name, SNAPSHOT_SUFFIX);
}

static void add_entry(json_object **list, const char *folder, const char *name) {
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};
    CLEANUP(buffer_release) struct buffer start = {0};
    char path[PATH_MAX + NAME_MAX + 1];
    struct stat status;
    struct error error;
    snprintf(path, sizeof path, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    (void)buffer_read_fd(&start, fd, HEADER_READ_BYTES);
    (void)snapshot_open(start.data, start.size, &snapshot, &error);
    json_object *entry = json_object_new_object();
    json_set_text(&entry, "path", path);
    json_set_int(&entry, "bytes", status.st_size);
    json_set_int(&entry, "time_ns",
                 json_get_int(snapshot.header, "trigger_ns")
                     ?: (int64_t)timespec_ns(status.st_mtim));
    json_set_text(&entry, "reason", json_get_text(snapshot.header, "reason"));
    json_push(list, entry);
}

int folder_list(const char *folder, json_object **result, struct error *error) {
    CLEANUP(freep) struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_snapshot, alphasort);
    if (count < 0 && errno != ENOENT)
        return error_set(error, last_error(), "can't list %s: %m", folder);
    json_object *list = json_object_new_array();
    for (int i = 0; i < count; i++) {
        add_entry(&list, folder, entries[i]->d_name);
        free(entries[i]);
    }
    if (!list)
        return error_set(error, -ENOMEM, "out of memory");
    *result = list;
    return 0;
}
