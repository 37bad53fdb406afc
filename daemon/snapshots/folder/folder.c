#include "daemon/snapshots/folder/folder.h"

#include "core/base/io.h"
#include "core/format/snapshot.h"
#include "daemon/base/group.h"
#include "daemon/snapshots/folder/origin.h"
#include "daemon/snapshots/folder/retention.h"

#include <fcntl.h>

#define FILE_MODE 0640

static int open_existing(const char *folder) {
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? last_error() : fd;
}

static void make_parents(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", folder);
    for (char *slash = strchr(path + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        (void)mkdir(path, 0755);
        *slash = '/';
    }
}

int folder_open(const char *folder) {
    int fd = open_existing(folder);
    if (fd != -ENOENT)
        return fd;
    make_parents(folder);
    if (mkdir(folder, 0750) < 0 && errno != EEXIST)
        return last_error();
    (void)!lchown(folder, (uid_t)-1, group_id());
    return open_existing(folder);
}

struct path {
    char text[PATH_MAX + NAME_MAX + 1];
};

static struct path path_in(const char *folder, const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/",
             name);
    return path;
}

int folder_write_parts(int fd, const struct buffer *head, const struct buffer *chunks) {
    int r = io_write_all(fd, head->data, head->size);
    if (r < 0)
        return r;
    return io_write_all(fd, chunks->data, chunks->size);
}

// A snapshot on its way into the folder.
struct new_file {
    struct buffer head;
    const struct buffer *chunks;
    struct naming naming;
    char name[NAME_MAX + 1]; // Once it is written.
};

static void new_file_release(struct new_file *file) {
    buffer_release(&file->head);
}

static int prepare(struct new_file *prepared, const struct folder_file *file) {
    struct origin here = origin_here();
    uint64_t wall_ns = (uint64_t)json_get_int(file->header, "trigger_ns");
    prepared->naming = naming_make(here.host, wall_ns, file->is_automatic);
    prepared->chunks = file->chunks;
    int r = origin_put(&here, file->header);
    if (r < 0)
        return r;
    return snapshot_put_header(&prepared->head, file->header, file->chunks->data,
                               file->chunks->size);
}

static int write_file(int folder_fd, struct new_file *file) {
    CLEANUP(draft_release) struct draft draft = DRAFT_NONE;
    int r = draft_open(&draft, folder_fd, 0600);
    if (r < 0)
        return r;
    (void)!fchown(draft.fd, (uid_t)-1, group_id());
    (void)fchmod(draft.fd, FILE_MODE);
    r = folder_write_parts(draft.fd, &file->head, file->chunks);
    if (r < 0)
        return r;
    return naming_publish(&file->naming, &draft, file->name);
}

static int explain(int code, struct error *error) {
    return error_set(error, code, "%s. Mend that", strerror(-code));
}

// If the disk turns out to be full, it makes more room and tries once more.
static int write_within_limits(const struct snapshots_config *config, struct inventory *inventory,
                               struct new_file *file, struct error *error) {
    CLEANUP(closep) int folder_fd = folder_open(config->directory);
    if (folder_fd < 0)
        return explain(folder_fd, error);
    struct retention retention = {.config = config,
                                  .folder_fd = folder_fd,
                                  .inventory = inventory,
                                  .size_bytes = file->head.size + file->chunks->size,
                                  .is_automatic = file->naming.is_automatic};
    for (;;) {
        int r = retention_make_room(&retention, error);
        if (r < 0)
            return r;
        r = write_file(folder_fd, file);
        if (r == 0)
            return 0;
        if (retention.is_disk_full || (r != -ENOSPC && r != -EDQUOT))
            return explain(r, error);
        retention.is_disk_full = true;
    }
}

int folder_save(const struct snapshots_config *config, struct inventory *inventory,
                const struct folder_file *file, struct snapshot_info **saved, struct error *error) {
    CLEANUP(new_file_release) struct new_file prepared = {0};
    int r = prepare(&prepared, file);
    if (r < 0)
        explain(r, error);
    else
        r = write_within_limits(config, inventory, &prepared, error);
    if (r < 0)
        return error_set(error, r,
                         "can't save a snapshot in %.200s: %s, or use `profctl snapshot -o FILE`. "
                         "The history is intact",
                         config->directory, error->text);

    struct path path = path_in(config->directory, prepared.name);
    struct snapshot_info info = snapshot_info_of_header(file->header);
    info.path = path.text;
    info.size_bytes = prepared.head.size + file->chunks->size;
    info.is_automatic = file->is_automatic;
    *saved = snapshot_info_copy(&info);
    if (!*saved)
        return error_set(error, -ENOMEM, "saved %s, but ran out of memory", prepared.name);
    return 0;
}

int folder_list(const char *folder, void (*visit)(void *context, const struct snapshot_info *info),
                void *context, struct error *error) {
    CLEANUP(inventory_release) struct inventory inventory = {0};
    CLEANUP(closep) int folder_fd = open_existing(folder);
    int r = folder_fd < 0 ? folder_fd : inventory_take(&inventory, folder_fd);
    if (r < 0 && r != -ENOENT)
        return error_set(error, r, "can't list %s: %s", folder, strerror(-r));
    for (size_t i = 0; i < inventory.count; i++) {
        const struct inventory_entry *entry = &inventory.entries[i];
        CLEANUP(json_object_putp) json_object *header = origin_read_header(folder_fd, entry->name);
        struct path path = path_in(folder, entry->name);
        struct snapshot_info info = snapshot_info_of_header(header);
        info.path = path.text;
        info.size_bytes = entry->size_bytes;
        info.is_automatic = entry->is_automatic;
        info.is_kept = entry->is_kept;
        if (!header)
            info.time_ns = (int64_t)entry->modified_ns;
        visit(context, &info);
    }
    return 0;
}
