#include "daemon/recorder/files.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

// Lets a program that is run again and again stay open. With two rounds, it is within two seconds.
#define LINGER_NS (400 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_SEC)
#define NUDGE_NS (40 * NS_PER_MS)
#define MAX_FILES 100000
#define MAX_OPEN_FILES 16384
#define SEEN_SLOTS 4096
#define VDSO "[vdso]"

struct files {
    struct opener *opener;
    int proc_fd;
    int nudge_fd;
    pthread_mutex_t lock;
    struct file *by_key;
    struct file *all;
    size_t count;
    size_t open_count;
    size_t open_limit;
    uint64_t next_id;
    atomic_bool needs_sweep;
    uint64_t seen[SEEN_SLOTS];
};

struct open_job {
    struct job job;
    struct file *file;
    struct mapped_file mapping;
};

struct files *files_new(struct opener *opener, int proc_fd, int nudge_fd) {
    struct rlimit limit = {0};
    struct files *files = malloc(sizeof *files);
    getrlimit(RLIMIT_NOFILE, &limit);
    if (files)
        *files = (struct files){opener,
                                proc_fd,
                                nudge_fd,
                                PTHREAD_MUTEX_INITIALIZER,
                                .open_limit = MIN(limit.rlim_cur / 3, MAX_OPEN_FILES),
                                .next_id = OWNER_FIRST_FILE};
    return files;
}

void files_free(struct files *files) {
    if (!files)
        return;
    HASH_CLEAR(hh, files->by_key);
    struct file *file, *next;
    DL_FOREACH_SAFE (files->all, file, next) {
        closep(&file->fd);
        free(file);
    }
    free(files);
}

void files_count_owner(uint64_t owner, int change) {
    struct file *file = file_of_owner(owner);
    struct files *files = file ? file->files : NULL;
    if (file && atomic_fetch_add(&file->users, change) + change == 0)
        files->needs_sweep = true;
}

// Answers from the kernel's cache, so it can't hang on a network or FUSE mount.
static int read_stamp(int fd, struct file_stamp *stamp, uint64_t *changed_ns) {
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0)
        return last_error();
    *stamp = (struct file_stamp){
        .size = status.stx_size,
        .modified_ns = (uint64_t)status.stx_mtime.tv_sec * NS_PER_SEC + status.stx_mtime.tv_nsec,
        .uid = status.stx_uid,
    };
    *changed_ns = (uint64_t)status.stx_ctime.tv_sec * NS_PER_SEC + status.stx_ctime.tv_nsec;
    return 0;
}

static bool is_same_contents(struct file_stamp a, struct file_stamp b) {
    return a.size == b.size && a.modified_ns == b.modified_ns;
}

// A time in the future is some other clock's, and says nothing.
static bool is_since(uint64_t wall_ns, uint64_t time_ns) {
    return wall_ns > time_ns + (uint64_t)wall_offset_ns() && wall_ns <= clock_ns(CLOCK_REALTIME);
}

static void nudge_if_new(struct files *files, const struct file *file) {
    uint64_t print = (file->key.inode * 31 + file->key.device) * 31 + file->stamp.modified_ns;
    uint64_t *seen = &files->seen[print % (SEEN_SLOTS - 3)];
    struct itimerspec timer;
    if (*seen != print && file->mapped_ns != 0 && timerfd_gettime(files->nudge_fd, &timer) == 0 &&
        timer.it_value.tv_nsec == 0)
        timerfd_settime(files->nudge_fd, 0, &(struct itimerspec){.it_value.tv_nsec = NUDGE_NS},
                        NULL);
    *seen = print;
}

// 64-bit processes share one vDSO, and ours is a copy that no stranger can have changed.
static int open_vdso(const struct mapped_file *mapping) {
    if (mapping->key.inode != 0)
        return locate_copy_memory(mapping->pid, mapping->start, mapping->end);
    uint64_t start = getauxval(AT_SYSINFO_EHDR);
    return locate_copy_memory((uint32_t)getpid(), start, start + mapping->end - mapping->start);
}

static void run_open(struct job *job) {
    struct open_job *open_job = CONTAINER_OF(job, struct open_job, job);
    struct file *file = open_job->file;
    struct files *files = file->files;
    bool is_vdso = streq(file->path, VDSO);
    CLEANUP(closep)
    int fd = is_vdso ? open_vdso(&open_job->mapping)
                     : locate_mapped_file(files->proc_fd, &open_job->mapping);
    struct file_stamp stamp = {0};
    uint64_t changed_ns = 0;
    if (fd < 0 || read_stamp(fd, &stamp, &changed_ns) < 0)
        return;
    if (!is_vdso && file->mapped_ns != 0 && is_since(stamp.modified_ns, file->mapped_ns) &&
        is_since(changed_ns, file->mapped_ns))
        return;
    LOCKED(&files->lock);
    if (file->fd >= 0)
        return;
    file->fd = take_fd(&fd);
    file->stamp = stamp;
    if (++files->open_count > files->open_limit)
        files->needs_sweep = true;
    nudge_if_new(files, file);
}

static void end_opening(struct file *file, const struct job *job) {
    LOCKED(&file->files->lock);
    if (file->opening == job)
        file->opening = NULL;
}

static void destroy_open(struct job *job) {
    struct open_job *open_job = CONTAINER_OF(job, struct open_job, job);
    end_opening(open_job->file, job);
    files_count_owner((uintptr_t)open_job->file, -1);
    free(open_job);
}

static struct job *new_open_job(struct file *file, struct mapped_file mapping, bool urgent) {
    struct open_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    mapping.key = file->key;
    mapping.path = file->path;
    *job = (struct open_job){{run_open, destroy_open, file->key.device, urgent}, file, mapping};
    file->users++;
    return &job->job;
}

static bool is_anonymous(const char *path) {
    return path[0] != '/' || streq(path, "//anon") || after_prefix(path, "/anon_hugepage") ||
           after_prefix(path, "/dev/zero") || after_prefix(path, "/SYSV");
}

// Whether a new mapping of this inode has the contents that earlier ones had.
static bool is_current(const struct file *file) {
    struct file_stamp stamp = {0};
    if (file->fd < 0)
        return file->opening;
    return read_stamp(file->fd, &stamp, &(uint64_t){0}) == 0 &&
           is_same_contents(stamp, file->stamp);
}

static struct file *new_file(const struct mapped_file *mapping, size_t *key_bytes) {
    size_t length = strlen(mapping->path);
    if (ends_with(mapping->path, DELETED_SUFFIX))
        length -= strlen(DELETED_SUFFIX);
    struct file *file = calloc(1, sizeof *file + length + 1);
    if (!file)
        return NULL;
    file->fd = -1;
    file->key = mapping->key;
    memcpy(file->path, mapping->path, length);
    if (streq(file->path, VDSO))
        file->key = (struct file_key){.inode = mapping->start <= UINT32_MAX ? mapping->pid : 0};
    *key_bytes = offsetof(struct file, path) - offsetof(struct file, key) + length;
    return file;
}

uint64_t files_acquire(struct files *files, const struct mapped_file *mapping, uint64_t time_ns) {
    if (is_anonymous(mapping->path) && !streq(mapping->path, VDSO))
        return *mapping->path == '[' &&
                       (streq(mapping->path, "[vsyscall]") || streq(mapping->path, "[uprobes]"))
                   ? OWNER_UNKNOWN
                   : OWNER_ANONYMOUS;
    size_t key_bytes = 0;
    CLEANUP(freep) struct file *fresh = new_file(mapping, &key_bytes);
    struct file *file;
    if (!fresh)
        return OWNER_UNKNOWN;
    LOCKED(&files->lock);
    HASH_FIND(hh, files->by_key, &fresh->key, key_bytes, file);
    // A scan meets the same unopened file in process after process.
    if (file && (is_current(file) || (time_ns == 0 && file->fd < 0))) {
        file->users++;
        file->idle_ns = 0;
        return (uintptr_t)file;
    }
    if (file) {
        file->replaced = file->fd >= 0;
        HASH_DEL(files->by_key, file);
        file->hh.tbl = NULL;
    }
    if (files->count >= MAX_FILES)
        return OWNER_UNKNOWN;
    file = TAKE(fresh);
    file->files = files;
    file->id = files->next_id++;
    file->users = 1;
    file->mapped_ns = time_ns;
    HASH_ADD(hh, files->by_key, key, key_bytes, file);
    DL_APPEND(files->all, file);
    files->count++;
    // Past the limit, files are opened only when a sample needs them.
    if (files->open_count < files->open_limit &&
        (file->opening = new_open_job(file, *mapping, true)))
        opener_post(files->opener, file->opening);
    return (uintptr_t)file;
}

static struct job *open_on_demand(struct file *file, struct mapped_file mapping) {
    LOCKED(&file->files->lock);
    if (file->fd >= 0 || (file->tried_ns != 0 && now_ns() - file->tried_ns < RETRY_NS))
        return NULL;
    file->tried_ns = now_ns();
    return new_open_job(file, mapping, true);
}

int files_borrow(struct file *file, struct mapped_file mapping, uint64_t time_ns,
                 uint64_t deadline_ns, struct file_stamp *stamp) {
    struct files *files = file->files;
    struct job *job = open_on_demand(file, mapping);
    if (job) {
        opener_submit(files->opener, job);
        opener_wait(files->opener, job, deadline_ns);
        opener_drop(files->opener, job);
    }
    LOCKED(&files->lock);
    uint64_t changed_ns = 0;
    if (file->fd < 0 || file->replaced || read_stamp(file->fd, stamp, &changed_ns) < 0)
        return -ENOENT;
    // A process that outlives a write to its file runs the new contents.
    if (!is_same_contents(*stamp, file->stamp) && is_since(changed_ns, time_ns))
        return -ESTALE;
    stamp->key = file->key;
    file->tried_ns = 0;
    return file->fd;
}

static void close_file(struct files *files, struct file *file) {
    files->open_count -= file->fd >= 0;
    opener_close(files->opener, take_fd(&file->fd));
}

void files_sweep(struct files *files, uint64_t time_ns) {
    if (!atomic_exchange(&files->needs_sweep, false))
        return;
    LOCKED(&files->lock);
    struct file *file, *next;
    DL_FOREACH_SAFE (files->all, file, next) {
        if (file->users > 0) {
            if (files->open_count > files->open_limit)
                close_file(files, file);
            continue;
        }
        file->idle_ns = file->idle_ns ?: time_ns;
        if (time_ns < file->idle_ns + LINGER_NS && files->open_count < files->open_limit) {
            files->needs_sweep = true;
            continue;
        }
        close_file(files, file);
        if (files->by_key && HASH_WAS_ADDED(file))
            HASH_DEL(files->by_key, file);
        DL_DELETE(files->all, file);
        files->count--;
        free(file);
    }
}
