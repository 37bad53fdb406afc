#include "daemon/snapshots/folder/folder.h"

#include "core/base/io.h"
#include "core/files/naming.h"
#include "core/format/snapshot.h"
#include "daemon/control/control.h"
#include "daemon/snapshots/folder/retention.h"

#include <fcntl.h>

#define FILE_MODE 0640

static int open_existing(const char *folder) {
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? last_error() : fd;
}

int folder_open(const char *folder) {
    char path[PATH_MAX];
    int fd = open_existing(folder);
    if (fd != -ENOENT)
        return fd;
    snprintf(path, sizeof path, "%s", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')) && slash[1]; *slash = '/') {
        *slash = 0;
        (void)mkdir(path, 0755);
    }
    if (mkdir(folder, 0750) < 0 && errno != EEXIST)
        return last_error();
    (void)!lchown(folder, (uid_t)-1, control_group());
    return open_existing(folder);
}

json_object *folder_describe(json_object *header, uint64_t size_bytes, bool is_automatic) {
    json_object *description = json_object_new_object();
    json_set_int(&description, "bytes", (int64_t)size_bytes);
    json_set_int(&description, "time_ns", json_get_int(header, "trigger_ns"));
    json_set_text(&description, "reason", json_get_text(header, "reason"));
    json_set_bool(&description, "automatic", is_automatic);
    json_set_bool(&description, "kept", false);
    return description;
}

static void add_path(json_object **description, const char *folder, const char *name) {
    char path[PATH_MAX + NAME_MAX + 1];
    snprintf(path, sizeof path, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
    json_set_text(description, "path", path);
}

static int write_file(int folder_fd, const struct buffer *head, const struct folder_file *file,
                      char name[NAME_MAX + 1]) {
    CLEANUP(draft_release) struct draft draft = DRAFT_NONE;
    struct naming naming =
        naming_make(NULL, (uint64_t)json_get_int(file->header, "trigger_ns"), file->is_automatic);
    int r = draft_open(&draft, folder_fd, 0600);
    if (r < 0)
        return r;
    (void)!fchown(draft.fd, (uid_t)-1, control_group());
    (void)fchmod(draft.fd, FILE_MODE);
    r = io_write_all(draft.fd, head->data, head->size);
    r = r ?: io_write_all(draft.fd, file->chunks->data, file->chunks->size);
    return r ?: naming_publish(&naming, &draft, name);
}

static int write_within_limits(struct retention *retention, const struct buffer *head,
                               const struct folder_file *file, char name[NAME_MAX + 1],
                               struct error *error) {
    for (;; retention->is_disk_full = true) {
        int r = retention_make_room(retention, error);
        if (r < 0)
            return r;
        r = write_file(retention->folder_fd, head, file, name);
        if (retention->is_disk_full || (r != -ENOSPC && r != -EDQUOT))
            return r < 0 ? error_set(error, r, "%s. Mend that", strerror(-r)) : 0;
    }
}

int folder_save(const struct snapshots_config *config, struct inventory *inventory,
                const struct folder_file *file, json_object **description, struct error *error) {
    CLEANUP(buffer_release) struct buffer head = {0};
    CLEANUP(closep) int folder_fd = folder_open(config->directory);
    char name[NAME_MAX + 1];
    int r = MIN(folder_fd, 0)
                ?: snapshot_put_header(&head, file->header, file->chunks->data, file->chunks->size);
    struct retention retention = {config, folder_fd, inventory, head.size + file->chunks->size,
                                  file->is_automatic};
    r = r < 0 ? error_set(error, r, "%s. Mend that", strerror(-r))
              : write_within_limits(&retention, &head, file, name, error);
    if (r < 0)
        return error_set(error, r,
                         "can't save a snapshot in %.200s: %s, or use `profctl snapshot -o FILE`. "
                         "The history is intact",
                         config->directory, error->text);
    *description = folder_describe(file->header, retention.size_bytes, file->is_automatic);
    add_path(description, config->directory, name);
    return *description ? 0 : error_set(error, -ENOMEM, "saved %s, but ran out of memory", name);
}

int folder_list(const char *folder, json_object **result, struct error *error) {
    CLEANUP(inventory_release) struct inventory inventory = {0};
    CLEANUP(closep) int folder_fd = open_existing(folder);
    int r = folder_fd < 0 ? folder_fd : inventory_take(&inventory, folder_fd);
    if (r < 0 && r != -ENOENT)
        return error_set(error, r, "can't list %s: %s", folder, strerror(-r));
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < inventory.count; i++) {
        const struct inventory_entry *entry = &inventory.entries[i];
        CLEANUP(json_object_putp)
        json_object *header = inventory_read_header(folder_fd, entry->name);
        json_object *description = folder_describe(header, entry->size_bytes, entry->is_automatic);
        if (!header)
            json_set_int(&description, "time_ns", (int64_t)entry->modified_ns);
        json_set_bool(&description, "kept", entry->is_kept);
        add_path(&description, folder, entry->name);
        json_push(&list, description);
    }
    if (!list)
        return error_set(error, -ENOMEM, "out of memory");
    *result = list;
    return 0;
}
