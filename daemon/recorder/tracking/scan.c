#include "daemon/recorder/tracking/scan.h"

#include <fcntl.h>

#define PROCESS_COST_NS 60000
#define THREAD_COST_NS 6000
#define LINE_COST_NS 600
#define RANGE_COST_NS 800
// More than any scan of a process within the kernel's default limits.
#define MAX_COST_NS ((int64_t)(400 * NS_PER_MS))
#define GREEDY_LINES 4096
#define START_SLACK_NS (30 * NS_PER_MS) // /proc rounds a process's start to a clock tick.

// /proc adds the work that a kworker did last, which will soon be untrue.
static void trim_kernel_name(char *comm) {
    if (after_prefix(comm, "kworker/") && !after_prefix(comm, "kworker/R-"))
        comm[strcspn(comm, "-+")] = 0;
}

static bool read_thread(const struct scan *scan, struct scan_thread *thread, struct buffer *text) {
    if (thread->tid == scan->pid) {
        memcpy(thread->comm, scan->stat.comm, sizeof thread->comm);
        return scan->stat.state != 'Z';
    }
    return procfs_read_comm(scan->tracking->proc_fd, scan->pid, thread->tid, thread->comm, text);
}

static int read_threads(struct scan *scan, struct buffer *text) {
    CLEANUP(buffer_release) struct buffer tids = {0};
    int r = 0;
    if (scan->stat.threads > 1)
        r = procfs_list(scan->tracking->proc_fd, scan->pid, &tids);
    else
        buffer_put(&tids, &scan->pid, sizeof scan->pid);
    if (r < 0 || tids.failed)
        return r < 0 ? r : -ENOMEM;
    size_t count = tids.size / sizeof(uint32_t);
    for (size_t i = 0; i < count && scan->cost_ns < MAX_COST_NS / 2; i++) {
        struct scan_thread thread = {.tid = ((uint32_t *)tids.data)[i]};
        scan->cost_ns += THREAD_COST_NS;
        if (read_thread(scan, &thread, text) && table_append(&scan->threads, &thread) < 0)
            return -ENOMEM;
    }
    return scan->threads.count > 0 ? 0 : -ESRCH;
}

static void read_executable(struct scan *scan, uint32_t tid) {
    char link[32];
    char path[PATH_MAX];
    snprintf(link, sizeof link, "%u/exe", tid);
    ssize_t length = readlinkat(scan->tracking->proc_fd, link, path, sizeof path - 1);
    if (length <= 0)
        return;
    path[length] = 0;
    if (ends_with(path, DELETED_SUFFIX))
        path[(size_t)length - strlen(DELETED_SUFFIX)] = 0;
    scan->executable = strdup(path);
}

struct maps_reading {
    struct scan *scan;
    uint32_t tid;
    size_t lines;
};

static int add_mapping(void *context, const struct procfs_mapping *line) {
    struct maps_reading *reading = context;
    struct scan *scan = reading->scan;
    struct tracking *tracking = scan->tracking;
    reading->lines++;
    scan->cost_ns += LINE_COST_NS + 2 * (int64_t)strlen(line->path);
    if (scan->cost_ns > MAX_COST_NS)
        return -E2BIG;
    // The side-band rings must not overflow meanwhile.
    if (reading->lines % 256 == 0)
        opener_poll(tracking->opener);
    if (!line->executable)
        return 0;
    scan->cost_ns += RANGE_COST_NS;
    struct file_use use = {.mapping = {.tid = reading->tid,
                                       .start = line->start,
                                       .end = line->end,
                                       .key = {.device = line->device, .inode = line->inode},
                                       .path = line->path},
                           .tenant = scan->tenant,
                           .pid = scan->pid,
                           .is_greedy = reading->lines > GREEDY_LINES};
    if (files_need_stat(&use.mapping)) {
        struct file_key key = {0};
        (void)locate_stat_mapping(tracking->proc_fd, reading->tid, line->start, line->end, &key);
        use.stat_device = key.device;
        scan->cost_ns += THREAD_COST_NS;
    }
    struct range range = {.start = line->start, .end = line->end, .offset = line->offset};
    int r = files_acquire(tracking->files, &use, &range.owner);
    if (r < 0)
        return r;
    r = space_map(scan->space, range, scan->pid);
    files_count_owner(range.owner, -1);
    return r;
}

// Through a living thread, since a process whose main thread has exited shows no mappings.
static void read_mappings(struct scan *scan) {
    const struct scan_thread *living = scan->threads.rows;
    struct maps_reading reading = {.scan = scan, .tid = living->tid};
    read_executable(scan, reading.tid);
    struct resource resource = {
        .kind = RESOURCE_PROCESS, .id = scan->pid, .owner = tenant_numbers(scan->tenant)};
    if (!opener_enter(resource))
        return;
    scan->space = space_new(scan->tenant);
    if (!scan->space)
        return;
    int r = procfs_visit_mappings(scan->tracking->proc_fd, reading.tid, add_mapping, &reading);
    if (r < 0 || reading.lines == 0)
        space_unref(TAKE(scan->space));
}

static void run(struct job *job) {
    struct scan *scan = CONTAINER_OF(job, struct scan, job);
    struct tracking *tracking = scan->tracking;
    CLEANUP(buffer_release) struct buffer text = {0};
    scan->start_ns = tracking->now();
    int r = procfs_read(tracking->proc_fd, scan->pid, scan->pid, "stat", &text);
    if (r == 0)
        r = procfs_parse_stat((char *)text.data, &scan->stat);
    if (r == 0 && scan->stat.is_kernel_thread)
        trim_kernel_name(scan->stat.comm);
    if (r == 0)
        r = read_threads(scan, &text);
    if (r < 0) {
        scan->outcome = r == -ENOENT || r == -ESRCH ? SCAN_GONE : SCAN_FAILED;
        return;
    }
    scan->identity = tracking_read_identity(tracking, scan->pid);
    scan->tenant = scan->identity ? tenants_find(tracking->tenants, scan->identity)
                                  : tenants_guess(tracking->tenants, scan->pid);
    tenant_adopt_pid(scan->tenant, scan->pid);
    // Without its mappings, a process still has a name.
    if (!scan->stat.is_kernel_thread)
        read_mappings(scan);
    scan->end_ns = tracking->now();
    scan->outcome = SCAN_FOUND;
}

static void destroy(struct job *job) {
    struct scan *scan = CONTAINER_OF(job, struct scan, job);
    free(scan->executable);
    free(scan->identity);
    space_unref(scan->space);
    table_release(&scan->threads);
    free(scan);
}

struct scan *scan_new(struct tracking *tracking, uint32_t pid) {
    struct scan *scan = malloc(sizeof *scan);
    if (scan)
        *scan = (struct scan){.job = {.run = run, .destroy = destroy},
                              .tracking = tracking,
                              .pid = pid,
                              .cost_ns = PROCESS_COST_NS,
                              .threads = TABLE_OF(struct scan_thread)};
    return scan;
}

// /proc counts the time that the machine has slept, and records don't.
static uint64_t birth_ns(const struct scan *scan) {
    uint64_t asleep_ns = clock_ns(CLOCK_BOOTTIME) - now_ns();
    if ((int64_t)asleep_ns < 0)
        asleep_ns = 0;
    return scan->stat.start_ns - MIN(scan->stat.start_ns, asleep_ns);
}

bool scan_is_of(const struct scan *scan, const struct process *process) {
    if (!process || birth_ns(scan) > process->born_ns + START_SLACK_NS)
        return false;
    return !process->executable || !scan->executable ||
           streq(process->executable, scan->executable);
}

static int compare_tids(const void *left, const void *right) {
    const struct scan_thread *a = left, *b = right;
    return COMPARE(a->tid, b->tid);
}

static void adopt_threads(struct scan *scan, struct processes *table, struct process *process) {
    struct scan_thread *found = scan->threads.rows;
    for (uint32_t i = 0; i < scan->threads.count; i++)
        (void)processes_add_thread(table, process, found[i].tid, found[i].comm);
    qsort(found, scan->threads.count, sizeof *found, compare_tids);
    struct thread *thread;
    DL_FOREACH (process->threads, thread) {
        struct scan_thread key = {.tid = thread->tid};
        if (thread->ended_ns == 0 &&
            !bsearch(&key, found, scan->threads.count, sizeof *found, compare_tids))
            processes_end_thread(table, thread, scan->end_ns);
    }
}

static void adopt_space(struct scan *scan, struct process *process) {
    // A kernel thread has none, and is not to be asked again.
    if (!scan->space && !scan->stat.is_kernel_thread) {
        if (!process->space)
            process_drop_space(process);
        return;
    }
    enum space_difference difference = SPACES_COMPATIBLE;
    if (process->space && scan->space)
        difference = space_compare(process->space, scan->space);
    if (difference == SPACES_CONTRADICT)
        process->mappings_ns = scan->end_ns;
    if (difference != SPACES_EQUAL)
        process_set_space(process, TAKE(scan->space));
    process->complete_ns = scan->start_ns;
    process->scanned_ns = scan->start_ns;
}

void scan_adopt(struct scan *scan, struct processes *table) {
    struct process *process = processes_find(table, scan->pid);
    if (!scan_is_of(scan, process)) {
        // Samples from before the scan may be of the program that the table had.
        bool replaces = process && process->space;
        process = processes_add(table, (struct process_birth){.pid = scan->pid,
                                                              .comm = scan->stat.comm,
                                                              .tenant = scan->tenant,
                                                              .time_ns = birth_ns(scan)});
        if (!process)
            return;
        process->mappings_ns = replaces ? scan->end_ns : process->started_ns;
    }
    if (!process->executable)
        process_set_executable(process, TAKE(scan->executable));
    if (scan->identity) {
        processes_set_identity(table, process, TAKE(scan->identity));
        process->identity_ns = scan->end_ns;
    }
    adopt_threads(scan, table, process);
    adopt_space(scan, process);
    process->wants_scan = false;
}
