#include "client/ctl/fetch.h"

#include "core/base/io.h"
#include "core/files/naming.h"
#include "core/files/regular.h"
#include "core/format/snapshot.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#define FILE_MODE 0640

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

// A device, a pipe or a link is written through, and never replaced.
static bool is_special(const char *path) {
    struct stat status;
    return streq(path, "-") ||
           (lstat(path, &status) == 0 && !S_ISREG(status.st_mode) && !is_folder(path));
}

static const char *folder_of(const char *path, char space[PATH_MAX]) {
    snprintf(space, PATH_MAX, "%s", path);
    return is_folder(path) ? space : dirname(space);
}

static int refuse(int code, const char *path, struct error *error) {
    return error_set(error, code, "can't write to %s: %s. Give -o another path",
                     streq(path, "-") ? "standard output" : path, strerror(-code));
}

// By its signature, so that a damaged one counts. A file that can't be read is judged by its name.
static bool is_snapshot(const char *path) {
    static const char signature[] = "PROFSNAP";
    CLEANUP(closep) int fd = streq(path, "-") ? -ENOENT : regular_open(path);
    if (fd == -EACCES)
        return ends_with(path, SNAPSHOT_SUFFIX) && access(path, F_OK) == 0;
    char start[BLOCK_ENVELOPE_BYTES];
    return fd >= 0 && io_pread_all(fd, start, sizeof start, 0) == 0 &&
           memmem(start, sizeof start, signature, strlen(signature));
}

static int check_replacing(struct fetch_target target, struct error *error) {
    if (target.force || !is_snapshot(target.path))
        return 0;
    return error_set(
        error, -EEXIST,
        "%s is a snapshot already. Give -o another path or a folder, or add --force to replace it",
        target.path);
}

int fetch_prepare(struct fetch_target target, bool must_be_folder, struct error *error) {
    const char *path = target.path;
    char space[PATH_MAX];
    if ((must_be_folder || ends_with(path, "/")) && !is_folder(path) && mkdir(path, 0750) < 0)
        return refuse(errno == EEXIST ? -ENOTDIR : last_error(), path, error);
    if (!is_special(path) &&
        faccessat(AT_FDCWD, folder_of(path, space), W_OK | X_OK, AT_EACCESS) < 0)
        return refuse(last_error(), path, error);
    return check_replacing(target, error);
}

static int write_through(const char *path, const struct buffer *file) {
    CLEANUP(closep)
    int fd = streq(path, "-")
                 ? dup(STDOUT_FILENO)
                 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, FILE_MODE);
    int r = fd < 0 ? last_error() : io_write_all(fd, file->data, file->size);
    return r == 0 && fsync(fd) < 0 && errno != EINVAL && errno != EROFS ? last_error() : r;
}

// Of two profctl that write to one new path, the second must see the first one's file.
static int publish_as(struct fetch_target target, struct draft *draft) {
    const char *slash = strrchr(target.path, '/');
    const char *name = slash ? slash + 1 : target.path;
    int r = draft_publish(draft, name, target.force);
    // Some file systems can only rename by replacing.
    bool needs_replacing = r == -EEXIST || r == -EPERM || r == -EOPNOTSUPP || r == -ENOSYS;
    if (!needs_replacing || target.force)
        return r;
    return is_snapshot(target.path) ? -EEXIST : draft_publish(draft, name, true);
}

// With NAMING, the target is a folder, and NAME gets the new file's name.
static int write_whole(struct fetch_target target, const struct naming *naming,
                       const struct buffer *file, char name[NAME_MAX + 1]) {
    char space[PATH_MAX];
    const char *folder = folder_of(target.path, space);
    CLEANUP(closep) int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(draft_release) struct draft draft = DRAFT_NONE;
    if (folder_fd < 0)
        folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = folder_fd < 0 ? last_error() : draft_open(&draft, folder_fd, FILE_MODE);
    r = r ?: io_write_all(draft.fd, file->data, file->size);
    if (r < 0)
        return r;
    return naming ? naming_publish(naming, &draft, name) : publish_as(target, &draft);
}

int fetch_save(struct fetch_target target, const char *host, struct reply *reply,
               struct error *error) {
    const char *path = target.path;
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};
    char name[NAME_MAX + 1] = "", whole[PATH_MAX + sizeof name];
    if (snapshot_open(reply->file.data, reply->file.size, &snapshot, error) == -EBADMSG ||
        (snapshot.header && !snapshot.intact))
        return error_set(error, -EBADMSG, "the snapshot did not arrive whole. Try again");
    struct naming naming = naming_make(host && strrchr(host, '@') ? strrchr(host, '@') + 1 : host,
                                       (uint64_t)json_get_int(reply->parameters, "time_ns"), false);
    // The path was free before the snapshot, but --after can be an hour.
    int r = check_replacing(target, error);
    if (r < 0)
        return r;
    if (is_special(path))
        r = write_through(path, &reply->file);
    else
        r = write_whole(target, is_folder(path) ? &naming : NULL, &reply->file, name);
    if (r < 0)
        return refuse(r, path, error);
    snprintf(whole, sizeof whole, "%s%s%s", path, *name && !ends_with(path, "/") ? "/" : "", name);
    json_object *parameters = json_object_get(reply->parameters);
    json_set_text(&parameters, "path", whole);
    json_object_put(parameters);
    return parameters ? 0 : error_set(error, -ENOMEM, "out of memory");
}
