#include "core/process/cgroup_limit.h"

#include "core/base/buffer.h"

uint64_t cgroup_memory_limit(int root_fd) {
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(buffer_release) struct buffer path = {0};
    if (buffer_read_file(&text, root_fd, "proc/self/cgroup", 64 * KIB) < 0)
        return UINT64_MAX;
    char *rest = (char *)text.data;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *cgroup = after_prefix(line, "0::");
        if (cgroup)
            buffer_printf(&path, "sys/fs/cgroup%s/memory.max", cgroup);
    }
    if (path.size == 0 || path.failed ||
        buffer_read_file(&text, root_fd, (char *)path.data, KIB) < 0)
        return UINT64_MAX;
    uint64_t limit = strtoull((char *)text.data, NULL, 10);
    return limit == 0 ? UINT64_MAX : limit;
}
