#include "core/process/cpus.h"

#include <ctype.h>
#include <fcntl.h>

int cpu_list_read(const char *name, struct cpu_list *list) {
    CLEANUP(buffer_release) struct buffer text = {0};
    char path[64];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/%s", name);
    int r = buffer_read_file(&text, AT_FDCWD, path, MIB);
    if (r < 0)
        return r;
    memset(list, 0, sizeof *list);
    for (char *at = (char *)text.data; isdigit((unsigned char)*at); at += *at == ',') {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long cpu = first; cpu <= last && cpu < CHUNK_MAX_CPUS; cpu++) {
            list->has[cpu] = true;
            list->count++;
            list->limit = (int)cpu + 1;
        }
    }
    return list->count > 0 ? 0 : -ENODATA;
}
