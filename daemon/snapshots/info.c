#include "daemon/snapshots/info.h"

struct snapshot_info snapshot_info_of_header(json_object *header) {
    return (struct snapshot_info){.reason = json_get_text(header, "reason"),
                                  .time_ns = json_get_int(header, "trigger_ns")};
}

struct snapshot_info *snapshot_info_copy(const struct snapshot_info *info) {
    size_t reason_bytes = strlen(info->reason) + 1;
    size_t path_bytes = info->path ? strlen(info->path) + 1 : 0;
    struct snapshot_info *copy = malloc(sizeof *copy + reason_bytes + path_bytes);
    if (!copy)
        return NULL;
    char *texts = (char *)(copy + 1);
    *copy = *info;
    copy->reason = memcpy(texts, info->reason, reason_bytes);
    if (info->path)
        copy->path = memcpy(texts + reason_bytes, info->path, path_bytes);
    return copy;
}
