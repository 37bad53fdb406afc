// Answers the resolver's questions. Only what a sample's own process has mapped can be asked for.
#include "daemon/recorder/pipeline/batch.h"

#include <fcntl.h>

// A file's time is a coarse clock's, and a scanned process's start is rounded too.
#define CLOCK_SLACK_NS (20 * NS_PER_MS)

// What each kind of search starts with. It runs on the opener, and may outlive its question.
struct search {
    struct job job;
    int proc_fd;
    uint32_t pid; // 0 if the process is gone.
    int handle;   // An O_PATH descriptor to start from, or -1.
    int fds[IO_MAX_FDS];
    size_t fd_count;
};

struct debug_search {
    struct search search;
    struct build_id build_id;
    char link[NAME_MAX + 1];
    char path[];
};

struct jit_search {
    struct search search; // Its handle is the map's folder.
    uint32_t namespace_pid;
    uint32_t uid;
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
static void *new_search(const struct batch *batch, const struct batch_entry *entry,
                        void (*run)(struct job *), size_t size) {
    struct search *search = calloc(1, size);
    if (!search)
        return NULL;
    search->job = (struct job){run, destroy_search, .urgent = true};
    search->proc_fd = batch->replay->proc_fd;
    search->handle = -1;
    // The main thread may have exited.
    const struct thread *thread;
    DL_FOREACH (entry->process->threads, thread)
        if (thread->ended_ns == 0)
            break;
    search->pid = thread ? thread->tid : 0;
    return search;
}

// Returns whether the search finished. Either way, the caller drops it.
static bool run_search(const struct batch *batch, struct search *search,
                       struct link_answer *answer) {
    struct opener *opener = sideband_opener(batch->replay->sideband);
    opener_submit(opener, &search->job);
    if (!opener_wait(opener, &search->job, replay_job_deadline_ns(batch->replay)))
        return false;
    memcpy(answer->fds, search->fds, sizeof answer->fds);
    answer->fd_count = search->fd_count;
    search->fd_count = 0;
    return true;
}

static void drop_search(const struct batch *batch, struct search *search) {
    opener_drop(sideband_opener(batch->replay->sideband), &search->job);
}

static void find_debug_files(struct job *job) {
    struct debug_search *debug = CONTAINER_OF(job, struct debug_search, search.job);
    struct search *search = &debug->search;
    search->fd_count = locate_debug_files(search->proc_fd, search->pid, debug->path,
                                          debug->build_id.hex, debug->link, search->fds);
}

static void answer_debug(const struct batch *batch, const struct batch_entry *entry,
                         const struct file *file, struct cursor question,
                         struct link_answer *answer) {
    size_t path_bytes = strlen(file->path) + 1;
    struct debug_search *debug =
        new_search(batch, entry, find_debug_files, sizeof *debug + path_bytes);
    if (!debug)
        return;
    debug->search.job.device = file->key.device;
    memcpy(debug->path, file->path, path_bytes);
    snprintf(debug->build_id.hex, sizeof debug->build_id.hex, "%s", cursor_string(&question));
    snprintf(debug->link, sizeof debug->link, "%s", cursor_string(&question));
    run_search(batch, &debug->search, answer);
    drop_search(batch, &debug->search);
}

static void find_jit_map(struct job *job) {
    struct jit_search *map = CONTAINER_OF(job, struct jit_search, search.job);
    struct search *search = &map->search;
    struct stat status;
    if (map->namespace_pid == 0 && search->pid != 0)
        map->namespace_pid = procfs_namespace_pid(search->proc_fd, search->pid);
    if (search->handle < 0 && search->pid != 0)
        search->handle = locate_temporary_folder(search->proc_fd, search->pid);
    if (search->handle < 0 || map->namespace_pid == 0)
        return;
    CLEANUP(closep)
    int fd = locate_jit_map(search->proc_fd, search->handle, map->namespace_pid, map->uid,
                            map->not_before_ns);
    if (fd >= 0 && fstat(fd, &status) == 0) {
        map->size = (uint64_t)status.st_size;
        search->fds[search->fd_count++] = take_fd(&fd);
    }
}

static void answer_jit_map(struct batch *batch, const struct batch_entry *entry,
                           struct link_answer *answer) {
    const struct process *process = entry->process;
    const struct identity *identity = process->identity;
    struct jit_state *jit = processes_track_jit(&batch->replay->processes, entry->process);
    struct jit_search *map = jit && !blame_holds(&jit->blame) && identity
                                 ? new_search(batch, entry, find_jit_map, sizeof *map)
                                 : NULL;
    if (!map)
        return;
    map->search.handle = take_fd(&jit->folder_fd);
    map->namespace_pid = jit->namespace_pid;
    map->uid = identity->uid;
    // An older file was left by an earlier process with this pid.
    map->not_before_ns = process->born_ns + (uint64_t)wall_offset_ns() - CLOCK_SLACK_NS;
    if (run_search(batch, &map->search, answer)) {
        jit->folder_fd = take_fd(&map->search.handle);
        jit->namespace_pid = map->namespace_pid;
        answer->stamp.size = map->size;
    } else if (now_ns() < *batch->replay->deadline_ns) {
        blame_add(&jit->blame);
    }
    drop_search(batch, &map->search);
}

static void open_handle(struct job *job) {
    struct search *search = CONTAINER_OF(job, struct search, job);
    search->fds[0] = locate_open_handle(search->proc_fd, search->handle);
    search->fd_count = search->fds[0] >= 0;
}

static void answer_file(const struct batch *batch, const struct batch_entry *entry,
                        struct file *file, const struct range *range, struct link_answer *answer) {
    int fd =
        files_borrow(file, (struct mapped_file){entry->sample->tid, range->start, range->end},
                     entry->sample->time_ns, replay_job_deadline_ns(batch->replay), &answer->stamp);
    if (fd < 0)
        return;
    if (!file->is_handle) {
        answer->fds[answer->fd_count++] = fd;
        answer->is_borrowed = true;
        return;
    }
    struct search *search = new_search(batch, entry, open_handle, sizeof *search);
    if (!search)
        return;
    search->job.device = file->key.device;
    search->handle = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    run_search(batch, search, answer);
    drop_search(batch, search);
}

static bool answer(void *context, enum message_type type, struct cursor question,
                   struct link_answer *out) {
    struct batch *batch = context;
    const struct batch_entry *entry = batch_asked_entry(batch, cursor_varint(&question));
    uint64_t address = cursor_varint(&question);
    if (entry && type == MESSAGE_JIT_MAP) {
        answer_jit_map(batch, entry, out);
        return true;
    }
    const struct range *range =
        entry && entry->space ? ranges_find(&entry->space->ranges, address) : NULL;
    struct file *file = range ? file_of_owner(range->owner) : NULL;
    if (!file || (type != MESSAGE_FILE && type != MESSAGE_DEBUG))
        return false;
    if (type == MESSAGE_DEBUG)
        answer_debug(batch, entry, file, question, out);
    else if (!blame_holds(&file->blame))
        answer_file(batch, entry, file, range, out);
    return true;
}

static void close_later(void *context, int fd) {
    opener_close(sideband_opener(((struct batch *)context)->replay->sideband), fd);
}

struct link_handler batch_handler(struct batch *batch) {
    return (struct link_handler){answer, close_later, batch};
}
