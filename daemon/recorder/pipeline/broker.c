#include "daemon/recorder/pipeline/broker.h"

#include <fcntl.h>

// A file's time is a coarse clock's, and a scanned process's start is rounded too.
#define CLOCK_SLACK_NS (20 * NS_PER_MS)

// What each kind of search starts with. It runs on the opener, and may outlive its question.
struct search {
    struct job job;
    int proc_fd;
    struct locate_owner owner;
    int handle; // An O_PATH descriptor to start from, or -1.
    int fds[IO_MAX_FDS];
    size_t fd_count;
};

struct debug_search {
    struct search search;
    struct question question;
    char path[];
};

struct jit_search {
    struct search search; // Its handle is the map's folder.
    uint32_t namespace_pid;
    uint64_t not_before_ns;
    uint64_t size;
};

static void destroy_search(struct job *job) {
    struct search *search = CONTAINER_OF(job, struct search, job);
    while (search->fd_count > 0)
        close(search->fds[--search->fd_count]);
    closep(&search->handle);
    free(search);
}

// SIZE is that of the kind of search.
static void *new_search(const struct broker *broker, const struct process *process,
                        void (*run)(struct job *), size_t size) {
    const struct identity *identity = process->identity;
    struct search *search = calloc(1, size);
    if (search)
        *search = (struct search){.job = {.run = run, .destroy = destroy_search, .is_urgent = true},
                                  .proc_fd = broker->tracking->proc_fd,
                                  .owner = {.tid = process_living_tid(process),
                                            .uid = identity ? identity->uid : UINT32_MAX,
                                            .is_in_container = identity && *identity->container},
                                  .handle = -1};
    return search;
}

// Returns whether the search finished. Either way, the caller drops it.
static bool run_search(struct broker *broker, struct search *search, struct resource resource,
                       struct answer *answer) {
    search->job.resource = resource;
    broker->resource = resource;
    if (!tracking_run(broker->tracking, &search->job))
        return false;
    memcpy(answer->fds, search->fds, sizeof answer->fds);
    answer->fd_count = search->fd_count;
    search->fd_count = 0;
    return true;
}

static void drop_search(const struct broker *broker, struct search *search) {
    opener_drop(broker->tracking->opener, &search->job);
}

static void find_debug_files(struct job *job) {
    struct debug_search *debug = CONTAINER_OF(job, struct debug_search, search.job);
    struct search *search = &debug->search;
    struct debug_names names = {.path = debug->path,
                                .build_id = debug->question.build_id.hex,
                                .link = debug->question.link};
    search->fd_count = locate_debug_files(search->proc_fd, search->owner, names, search->fds);
}

static void answer_debug(struct broker *broker, const struct process *process,
                         const struct file *file, const struct question *question,
                         struct answer *answer) {
    size_t path_bytes = strlen(file->path) + 1;
    struct debug_search *debug =
        new_search(broker, process, find_debug_files, sizeof *debug + path_bytes);
    if (!debug)
        return;
    debug->question = *question;
    memcpy(debug->path, file->path, path_bytes);
    run_search(broker, &debug->search, tenant_resource(process->tenant, RESOURCE_DEBUG_FILES),
               answer);
    drop_search(broker, &debug->search);
}

static void find_jit_map(struct job *job) {
    struct jit_search *map = CONTAINER_OF(job, struct jit_search, search.job);
    struct search *search = &map->search;
    uint32_t tid = search->owner.tid;
    if (map->namespace_pid == 0 && tid != 0)
        map->namespace_pid = procfs_namespace_pid(search->proc_fd, tid);
    if (search->handle < 0 && tid != 0)
        search->handle = locate_temporary_folder(search->proc_fd, tid);
    if (search->handle < 0 || map->namespace_pid == 0)
        return;
    CLEANUP(closep)
    int fd = locate_jit_map(search->proc_fd, search->handle, map->namespace_pid, search->owner.uid,
                            map->not_before_ns);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0) {
        map->size = (uint64_t)status.st_size;
        search->fds[search->fd_count++] = take_fd(&fd);
    }
}

static void answer_jit_map(struct broker *broker, struct process *process, struct answer *answer) {
    struct tracking *tracking = broker->tracking;
    struct jit_state *jit = processes_track_jit(broker->processes, process);
    if (!jit || blame_holds(&jit->blame, tracking->now()) || !process->identity)
        return;
    struct jit_search *map = new_search(broker, process, find_jit_map, sizeof *map);
    if (!map)
        return;
    if (jit->folder_fd >= 0)
        map->search.handle = fcntl(jit->folder_fd, F_DUPFD_CLOEXEC, 0);
    map->namespace_pid = jit->namespace_pid;
    // An older file was left by an earlier process with this pid.
    map->not_before_ns = process->born_ns + (uint64_t)wall_offset_ns() - CLOCK_SLACK_NS;
    if (run_search(broker, &map->search, tenant_resource(process->tenant, RESOURCE_TMP), answer)) {
        processes_keep_jit_folder(jit, &map->search.handle);
        jit->namespace_pid = map->namespace_pid;
        answer->stamp.size = map->size;
    } else if (tracking->now() < tracking->deadline_ns) {
        blame_add(&jit->blame, tracking->now());
    }
    drop_search(broker, &map->search);
}

static void open_handle(struct job *job) {
    struct search *search = CONTAINER_OF(job, struct search, job);
    search->fds[0] = locate_open_handle(search->proc_fd, search->handle);
    search->fd_count = search->fds[0] >= 0;
}

static void answer_file(struct broker *broker, const struct subject *subject, struct file *file,
                        uint64_t address, struct answer *answer) {
    const struct process *process = subject->process;
    struct borrower borrower = {.tenant = process->tenant,
                                .tid = subject->tid,
                                .range = *ranges_find(&subject->space->ranges, address),
                                .time_ns = subject->time_ns,
                                .deadline_ns = tracking_job_deadline_ns(broker->tracking)};
    struct borrowed_file borrowed;
    if (files_borrow(file, borrower, &borrowed) < 0)
        return;
    answer->stamp = borrowed.stamp;
    if (!borrowed.is_handle) {
        answer->fds[answer->fd_count++] = borrowed.fd;
        broker->is_borrowed = true;
        return;
    }
    struct search *search = new_search(broker, process, open_handle, sizeof *search);
    if (!search)
        return;
    search->handle = fcntl(borrowed.fd, F_DUPFD_CLOEXEC, 0);
    run_search(broker, search,
               resource_of_device(borrowed.stamp.key.device, tenant_numbers(process->tenant)),
               answer);
    drop_search(broker, search);
}

struct file *subject_file_at(const struct subject *subject, uint64_t address) {
    const struct range *range =
        subject->space ? ranges_find(&subject->space->ranges, address) : NULL;
    return range ? file_of_owner(range->owner) : NULL;
}

bool broker_answer(struct broker *broker, const struct subject *subject,
                   const struct question *question, struct answer *answer) {
    broker->is_borrowed = false;
    if (question->type == MESSAGE_JIT_MAP) {
        answer_jit_map(broker, subject->process, answer);
        return true;
    }
    struct file *file = subject_file_at(subject, question->address);
    if (!file)
        return false;
    if (question->type == MESSAGE_DEBUG)
        answer_debug(broker, subject->process, file, question, answer);
    else if (!blame_holds(&file->blame, broker->tracking->now()))
        answer_file(broker, subject, file, question->address, answer);
    return true;
}

void broker_release_answer(struct broker *broker, const struct answer *answer) {
    for (size_t i = 0; i < answer->fd_count && !broker->is_borrowed; i++)
        opener_close(broker->tracking->opener, answer->fds[i], broker->resource);
}
