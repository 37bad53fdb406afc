#include "daemon/recorder/tracking/scan.h"

#include <fcntl.h>

// /proc adds the work that a kworker did last, which will soon be untrue.
static void trim_kernel_name(char *comm) {
    if (after_prefix(comm, "kworker/") && !after_prefix(comm, "kworker/R-"))
        comm[strcspn(comm, "-+")] = 0;
}

static int read_threads(struct scan *scan, struct buffer *text) {
    CLEANUP(buffer_release) struct buffer tids = {0};
    int r = 0;
    if (scan->stat.threads > 1)
        r = procfs_list(scan->proc_fd, scan->pid, &tids);
    else
        buffer_put(&tids, &scan->pid, sizeof scan->pid);
    for (size_t i = 0; i < tids.size / sizeof(uint32_t) && r >= 0; i++) {
        struct scan_thread thread = {((uint32_t *)tids.data)[i]};
        if (thread.tid == scan->pid && scan->stat.state != 'Z')
            memcpy(thread.comm, scan->stat.comm, sizeof thread.comm);
        else if (thread.tid != scan->pid &&
                 procfs_read(scan->proc_fd, scan->pid, thread.tid, "comm", text) == 0)
            snprintf(thread.comm, sizeof thread.comm, "%.*s", (int)text->size - 1,
                     (char *)text->data);
        else
            continue;
        r = table_append(&scan->threads, &thread);
    }
    return scan->threads.count > 0 ? MIN(r, 0) : -ESRCH;
}

// Through a living thread, since a process whose main thread has exited shows no mappings.
static int read_mappings(struct scan *scan, uint32_t tid, struct buffer *text) {
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "%u/exe", tid);
    ssize_t length = readlinkat(scan->proc_fd, link, path, sizeof path - 1);
    if (length > 0) {
        path[length] = 0;
        scan->executable = strndup(
            path, (size_t)length - (ends_with(path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0));
    }
    int r = procfs_read(scan->proc_fd, tid, 0, "maps", text);
    struct procfs_mapping line;
    for (char *rest = (char *)text->data; r == 0 && procfs_next_mapping(&rest, &line);) {
        if (!line.executable)
            continue;
        struct mapped_file mapping = {
            tid, line.start, line.end, {line.device, line.inode}, line.path};
        uint64_t owner = files_acquire(scan->files, &mapping, false);
        r = ranges_insert(&scan->ranges, (struct range){line.start, line.end, line.offset, owner});
        files_count_owner(owner, -1);
    }
    return r;
}

static void run(struct job *job) {
    struct scan *scan = CONTAINER_OF(job, struct scan, job);
    CLEANUP(buffer_release) struct buffer text = {0};
    scan->start_ns = now_ns();
    if (procfs_read(scan->proc_fd, scan->pid, scan->pid, "stat", &text) < 0 ||
        procfs_parse_stat((char *)text.data, &scan->stat) < 0)
        return;
    if (scan->stat.is_kernel_thread)
        trim_kernel_name(scan->stat.comm);
    if (read_threads(scan, &text) < 0)
        return;
    // Without its mappings, a process still has a name.
    if (!scan->stat.is_kernel_thread)
        (void)read_mappings(scan, ((struct scan_thread *)scan->threads.rows)->tid, &text);
    scan->identity = identity_read(scan->proc_fd, scan->pid);
    scan->end_ns = now_ns();
    scan->found = true;
}

static void destroy(struct job *job) {
    struct scan *scan = CONTAINER_OF(job, struct scan, job);
    free(scan->executable);
    free(scan->identity);
    ranges_release(&scan->ranges);
    table_release(&scan->threads);
    free(scan);
}

struct scan *scan_start(struct sideband *sideband, int proc_fd, uint32_t pid) {
    struct scan *scan = malloc(sizeof *scan);
    if (!scan)
        return NULL;
    *scan = (struct scan){{run, destroy},
                          proc_fd,
                          sideband_files(sideband),
                          pid,
                          .ranges.count_owner = files_count_owner,
                          .threads = TABLE_OF(struct scan_thread)};
    opener_submit(sideband_opener(sideband), &scan->job);
    return scan;
}

struct comparison {
    const struct ranges *old;
    bool contradicts;
};

static void compare_range(void *context, const struct range *range) {
    struct comparison *comparison = context;
    const struct range *old = ranges_find_overlap(comparison->old, range->start, range->end);
    const struct file *before = old ? file_of_owner(old->owner) : NULL,
                      *after = file_of_owner(range->owner);
    if (old && (before && after ? before->key.inode != after->key.inode : before != after))
        comparison->contradicts = true;
}

static bool contradicts(const struct scan *scan, const struct process *old) {
    if (!old || !old->space)
        return false;
    struct comparison comparison = {&old->space->ranges,
                                    old->executable && scan->executable &&
                                        !streq(old->executable, scan->executable)};
    ranges_visit(&scan->ranges, compare_range, &comparison);
    return comparison.contradicts;
}

int scan_adopt(struct scan *scan, struct processes *table) {
    uint64_t asleep_ns = clock_ns(CLOCK_BOOTTIME) - now_ns();
    uint64_t started_ns = scan->stat.start_ns - MIN(scan->stat.start_ns, asleep_ns);
    uint64_t mappings_ns =
        contradicts(scan, processes_find(table, scan->pid)) ? scan->end_ns : started_ns;
    struct process *process = processes_add(table, scan->pid, scan->stat.comm, started_ns);
    if (!process)
        return -ENOMEM;
    process->scanned_ns = scan->start_ns;
    process->mappings_ns = mappings_ns;
    process->executable = TAKE(scan->executable);
    process_set_identity(process, TAKE(scan->identity), scan->end_ns);
    int r = process_set_ranges(table, process, &scan->ranges);
    for (uint32_t i = 0; i < scan->threads.count; i++) {
        const struct scan_thread *thread = table_row(&scan->threads, i);
        if (!processes_add_thread(table, process, thread->tid, thread->comm))
            r = -ENOMEM;
    }
    if (scan->stat.state == 'Z')
        processes_end_thread(table, process->threads, scan->end_ns);
    return r;
}
