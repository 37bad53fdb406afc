#include "daemon/recorder/tracking/files.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

// Lets a program that is run again and again stay open.
#define INSTALLED_LINGER_NS (10 * NS_PER_SEC)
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
    uint64_t root_mount_id;
    atomic_bool needs_sweep;
    uint64_t seen[SEEN_SLOTS];
};

struct open_job {
    struct job job;
    struct file *file;
};

struct files *files_new(struct opener *opener, int proc_fd, int nudge_fd) {
    struct rlimit limit = {0};
    struct files *files = malloc(sizeof *files);
    getrlimit(RLIMIT_NOFILE, &limit);
    // As a service we have mounts of our own, and most processes have those of pid 1.
    struct statx root = {0};
    if (statx(proc_fd, "1/root", AT_STATX_DONT_SYNC, STATX_MNT_ID, &root) < 0)
        (void)statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_MNT_ID, &root);
    if (files)
        *files = (struct files){opener,
                                proc_fd,
                                nudge_fd,
                                PTHREAD_MUTEX_INITIALIZER,
                                .open_limit = MIN(limit.rlim_cur / 3, MAX_OPEN_FILES),
                                .next_id = OWNER_FIRST_FILE,
                                .root_mount_id = root.stx_mnt_id};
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
static int read_status(int fd, struct statx *status) {
    int r =
        statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_MNT_ID, status);
    return r < 0 ? last_error() : 0;
}

static uint64_t timestamp_ns(struct statx_timestamp time) {
    return (uint64_t)time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

static struct file_stamp stamp_of(const struct file *file, const struct statx *status) {
    return (struct file_stamp){status->stx_size, timestamp_ns(status->stx_mtime), status->stx_uid,
                               file->key};
}

// A time in the future is some other clock's, and says nothing.
static bool is_since(struct statx_timestamp timestamp, uint64_t time_ns) {
    uint64_t wall_ns = timestamp_ns(timestamp);
    return wall_ns > time_ns + (uint64_t)wall_offset_ns() && wall_ns <= clock_ns(CLOCK_REALTIME);
}

// Installed software stays where it is, on a mount that can't go. Anything else may be gone in a
// moment.
static bool is_installed(const struct files *files, const struct file *file,
                         const struct statx *status) {
    return after_prefix(file->path, "/usr/") && status->stx_nlink > 0 &&
           (status->stx_mask & STATX_MNT_ID) && status->stx_mnt_id == files->root_mount_id;
}

static void hurry_if_new(struct files *files, const struct file *file) {
    uint64_t print = (file->key.inode * 31 + file->key.device) * 31 + file->stamp.modified_ns;
    uint64_t *seen = &files->seen[print % (SEEN_SLOTS - 3)];
    struct itimerspec timer;
    if (*seen == print || !file->is_just_mapped || file->is_installed || streq(file->path, VDSO))
        return;
    *seen = print;
    opener_alert(files->opener);
    if (timerfd_gettime(files->nudge_fd, &timer) == 0 && timer.it_value.tv_nsec == 0)
        timerfd_settime(files->nudge_fd, 0, &(struct itimerspec){.it_value.tv_nsec = NUDGE_NS},
                        NULL);
}

// 64-bit processes share one vDSO, and ours is a copy that no stranger can have changed.
static int open_vdso(const struct mapped_file *mapping) {
    if (mapping->key.inode != 0)
        return locate_copy_memory(mapping->pid, mapping->start, mapping->end);
    uint64_t start = getauxval(AT_SYSINFO_EHDR);
    return locate_copy_memory((uint32_t)getpid(), start, start + mapping->end - mapping->start);
}

static struct mapped_file newest_mapping(struct file *file) {
    LOCKED(&file->files->lock);
    return (struct mapped_file){file->user_tid, file->start, file->end, file->key, file->path};
}

static void run_open(struct job *job) {
    struct file *file = CONTAINER_OF(job, struct open_job, job)->file;
    struct files *files = file->files;
    struct mapped_file mapping = newest_mapping(file);
    CLEANUP(closep)
    int fd = streq(file->path, VDSO) ? open_vdso(&mapping)
                                     : locate_mapped_file(files->proc_fd, &mapping);
    bool is_handle = fd >= 0 && locate_make_safe_to_hold(files->proc_fd, &fd);
    struct statx status;
    if (fd < 0 || read_status(fd, &status) < 0) {
        opener_alert(files->opener);
        return;
    }
    LOCKED(&files->lock);
    if (file->fd >= 0)
        return;
    file->fd = take_fd(&fd);
    file->is_handle = is_handle;
    file->stamp = stamp_of(file, &status);
    file->is_installed = is_installed(files, file, &status);
    if (++files->open_count > files->open_limit)
        files->needs_sweep = true;
    hurry_if_new(files, file);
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

static struct job *new_open_job(struct file *file) {
    struct open_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (struct open_job){{run_open, destroy_open, file->key.device, .urgent = true}, file};
    file->users++;
    return &job->job;
}

static void remember_user(struct file *file, const struct mapped_file *mapping) {
    file->user_tid = mapping->pid;
    file->start = mapping->start;
    file->end = mapping->end;
}

static bool is_anonymous(const char *path) {
    return path[0] != '/' || streq(path, "//anon") || after_prefix(path, "/anon_hugepage") ||
           after_prefix(path, "/dev/zero") || after_prefix(path, "/SYSV");
}

static bool is_overwritten(const struct file *file) {
    struct statx status;
    return file->fd >= 0 && (read_status(file->fd, &status) < 0 ||
                             !file_stamps_agree(file->stamp, stamp_of(file, &status)));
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

// Takes *FRESH if the table has no such file.
static struct file *find_or_add(struct files *files, struct file **fresh, size_t key_bytes) {
    struct file *file;
    HASH_FIND(hh, files->by_key, &(*fresh)->key, key_bytes, file);
    // One that was closed for want of descriptors may have been overwritten unseen.
    if (file && !is_overwritten(file) && (file->fd >= 0 || file->stamp.size == 0))
        return file;
    if (file) {
        file->replaced = file->fd >= 0;
        HASH_DEL(files->by_key, file);
        file->hh.tbl = NULL;
    }
    if (files->count >= MAX_FILES)
        return NULL;
    file = TAKE(*fresh);
    file->files = files;
    file->id = files->next_id++;
    HASH_ADD(hh, files->by_key, key, key_bytes, file);
    DL_APPEND(files->all, file);
    files->count++;
    return file;
}

uint64_t files_acquire(struct files *files, const struct mapped_file *mapping,
                       bool is_just_mapped) {
    if (streq(mapping->path, "[vsyscall]") || streq(mapping->path, "[uprobes]"))
        return OWNER_UNKNOWN;
    if (is_anonymous(mapping->path) && !streq(mapping->path, VDSO))
        return OWNER_ANONYMOUS;
    size_t key_bytes = 0;
    CLEANUP(freep) struct file *fresh = new_file(mapping, &key_bytes);
    LOCKED(&files->lock);
    struct file *file = fresh ? find_or_add(files, &fresh, key_bytes) : NULL;
    if (!file)
        return OWNER_UNKNOWN;
    file->users++;
    file->idle_ns = 0;
    file->is_just_mapped = is_just_mapped;
    remember_user(file, mapping);
    // Past the limit, files are opened only when a sample needs them.
    if (file->fd < 0 && !file->opening && files->open_count < files->open_limit &&
        (file->opening = new_open_job(file)))
        opener_post(files->opener, file->opening);
    return (uintptr_t)file;
}

static struct job *open_on_demand(struct file *file, const struct mapped_file *mapping) {
    LOCKED(&file->files->lock);
    if (file->fd >= 0 || (file->tried_ns != 0 && now_ns() - file->tried_ns < RETRY_NS))
        return NULL;
    file->tried_ns = now_ns();
    if (!file->opening)
        remember_user(file, mapping);
    return new_open_job(file);
}

int files_borrow(struct file *file, struct mapped_file mapping, uint64_t time_ns,
                 uint64_t deadline_ns, struct file_stamp *stamp) {
    struct files *files = file->files;
    struct job *job = open_on_demand(file, &mapping);
    if (job) {
        opener_submit(files->opener, job);
        opener_wait(files->opener, job, deadline_ns);
        opener_drop(files->opener, job);
    }
    LOCKED(&files->lock);
    struct statx status;
    if (file->fd < 0 || file->replaced || read_status(file->fd, &status) < 0)
        return -ENOENT;
    // A process that outlives a write to its file runs the new contents, but only from then on.
    // A writer can set the modification time back, and much besides writing moves the other.
    *stamp = stamp_of(file, &status);
    if (!streq(file->path, VDSO) && is_since(status.stx_ctime, time_ns) &&
        (is_since(status.stx_mtime, time_ns) || !file_stamps_agree(file->stamp, *stamp)))
        return -ESTALE;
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
        if (file->is_installed && time_ns < file->idle_ns + INSTALLED_LINGER_NS &&
            files->open_count < files->open_limit) {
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
