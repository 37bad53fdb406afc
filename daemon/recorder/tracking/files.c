#include "daemon/recorder/tracking/files.h"

#include "daemon/base/lock.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>
#include <sys/timerfd.h>

// Lets a program that is run again and again stay open.
#define INSTALLED_LINGER_NS (10 * NS_PER_SEC)
#define RETRY_NS (5 * NS_PER_SEC)
#define NUDGE_NS (40 * NS_PER_MS)
#define OPEN_COST_NS 15000
#define SEEN_SLOTS 4093
#define VDSO "[vdso]"

struct files {
    struct opener *opener;
    int proc_fd;
    int nudge_fd;
    uint64_t root_mount_id;
    atomic_bool needs_sweep;

    pthread_mutex_t lock; // For the rest.
    struct file *by_key;
    struct file *all;
    uint64_t next_id;
    uint64_t seen[SEEN_SLOTS]; // Fingerprints of recent files.
};

struct open_job {
    struct job job;
    struct file *file;
    bool is_eager;
};

struct files *files_new(struct opener *opener, int proc_fd, int nudge_fd) {
    struct files *files = calloc(1, sizeof *files);
    if (!files)
        return NULL;
    // As a service we have mounts of our own, and most processes have those of pid 1.
    struct statx root = {0};
    if (statx(proc_fd, "1/root", AT_STATX_DONT_SYNC, STATX_MNT_ID, &root) < 0)
        (void)statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_MNT_ID, &root);
    files->opener = opener;
    files->proc_fd = proc_fd;
    files->nudge_fd = nudge_fd;
    files->root_mount_id = root.stx_mnt_id;
    files->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    files->next_id = OWNER_FIRST_FILE;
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
    if (owner < OWNER_FIRST_FILE)
        return;
    struct file *file = (struct file *)(uintptr_t)owner;
    // With its last user gone, the file may be freed at any moment.
    struct files *files = file->files;
    if (atomic_fetch_add(&file->users, change) + change == 0)
        files->needs_sweep = true;
}

static size_t key_bytes_of(const struct file *file) {
    return offsetof(struct file, path) - offsetof(struct file, volume) + strlen(file->path);
}

static int64_t memory_bytes_of(const struct file *file) {
    return (int64_t)(sizeof *file + strlen(file->path) + sizeof(struct open_job));
}

static uint64_t volume_of(const struct file *file, uint64_t stat_device) {
    return stat_device == file->key.device ? 0 : stat_device;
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
    return (struct file_stamp){
        .size = status->stx_size,
        .modified_ns = timestamp_ns(status->stx_mtime),
        .uid = status->stx_uid,
        .key = {.device = makedev(status->stx_dev_major, status->stx_dev_minor),
                .inode = status->stx_ino,
                .generation = file->key.generation}};
}

static bool is_listed(const struct file *file) {
    return HASH_WAS_ADDED(file);
}

static void list(struct files *files, struct file *file) {
    HASH_ADD(hh, files->by_key, volume, key_bytes_of(file), file);
}

static void unlist(struct files *files, struct file *file) {
    if (files->by_key && is_listed(file))
        HASH_DEL(files->by_key, file);
    file->hh.tbl = NULL;
}

// One that was closed for want of descriptors may have been overwritten unseen.
static bool may_have_changed(const struct file *file) {
    struct statx status;
    if (file->fd < 0)
        return file->stamp.size != 0;
    return read_status(file->fd, &status) < 0 ||
           !file_stamps_agree(file->stamp, stamp_of(file, &status));
}

// The entry with the key and path of LIKE, on that volume, if it is still good for new mappings.
static struct file *find_listed(struct files *files, struct file *like, uint64_t volume) {
    struct file *file;
    uint64_t own_volume = like->volume;
    like->volume = volume;
    HASH_FIND(hh, files->by_key, &like->volume, key_bytes_of(like), file);
    like->volume = own_volume;
    if (!file || !may_have_changed(file))
        return file;
    file->is_replaced = file->fd >= 0;
    unlist(files, file);
    return NULL;
}

static void make_twin(struct files *files, struct file *file, struct file *twin) {
    unlist(files, file);
    twin->users++;
    twin->idle_ns = 0;
    file->twin = twin;
}

// Makes the file a twin, if another entry has this very inode open.
static bool find_twin(struct file *file, uint64_t stat_device, uint64_t stat_inode) {
    uint64_t volume = volume_of(file, stat_device);
    if (is_listed(file) && volume == file->volume)
        return false;
    struct file *twin = find_listed(file->files, file, volume);
    if (!twin || twin == file || twin->fd < 0 || twin->stamp.key.inode != stat_inode)
        return false;
    make_twin(file->files, file, twin);
    return true;
}

// An entry that was told its volume, or was open before, takes no file from another.
static bool is_other_volume(const struct file *file, uint64_t stat_device) {
    return file->volume != 0 && file->volume != stat_device;
}

static bool is_known(void *context, const struct stat *status) {
    struct file *file = context;
    LOCKED(&file->files->lock);
    if (file->twin)
        return true;
    return file->stamp.size == 0 && !is_other_volume(file, status->st_dev) &&
           find_twin(file, status->st_dev, status->st_ino);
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
    uint64_t *seen = &files->seen[print % SEEN_SLOTS];
    if (*seen == print || !file->is_recorded || file->is_installed || streq(file->path, VDSO))
        return;
    *seen = print;
    opener_alert(files->opener);
    struct itimerspec timer;
    if (timerfd_gettime(files->nudge_fd, &timer) == 0 && timer.it_value.tv_nsec == 0)
        timerfd_settime(files->nudge_fd, 0, &(struct itimerspec){.it_value.tv_nsec = NUDGE_NS},
                        NULL);
}

// Now that stat has spoken, later mappings can find it.
static void list_on_volume(struct files *files, struct file *file, uint64_t stat_device) {
    uint64_t volume = volume_of(file, stat_device);
    if (streq(file->path, VDSO) || (is_listed(file) && volume == file->volume))
        return;
    unlist(files, file);
    file->volume = volume;
    if (!find_listed(files, file, volume))
        list(files, file);
}

// Takes *FD if the file can use it.
static void keep_open(struct file *file, int *fd, bool is_handle, const struct statx *status) {
    struct files *files = file->files;
    LOCKED(&files->lock);
    struct file_stamp stamp = stamp_of(file, status);
    if (file->fd >= 0 || file->twin || is_other_volume(file, stamp.key.device))
        return;
    if (file->stamp.size == 0)
        list_on_volume(files, file, stamp.key.device);
    file->fd = take_fd(fd);
    file->is_handle = is_handle;
    file->stamp = stamp;
    file->is_installed = is_installed(files, file, status);
    file->is_over_budget = tenant_room(file->tenant, BUDGET_FILES) <= 0;
    tenant_charge(file->tenant, BUDGET_FILES, 1);
    if (file->is_over_budget)
        files->needs_sweep = true;
    hurry_if_new(files, file);
}

// 64-bit processes share one vDSO, and ours is a copy that no stranger can have changed.
static int open_vdso(const struct mapped_file *mapping) {
    if (mapping->key.inode != 0)
        return locate_copy_memory(mapping->tid, mapping->start, mapping->end);
    uint64_t start = getauxval(AT_SYSINFO_EHDR);
    return locate_copy_memory((uint32_t)getpid(), start, start + mapping->end - mapping->start);
}

static struct mapped_file newest_mapping(struct file *file) {
    LOCKED(&file->files->lock);
    return (struct mapped_file){.tid = file->user_tid,
                                .start = file->start,
                                .end = file->end,
                                .key = file->key,
                                .is_recorded = file->is_recorded,
                                .path = file->path};
}

static void run_open(struct job *job) {
    const struct open_job *open_job = CONTAINER_OF(job, struct open_job, job);
    struct file *file = open_job->file;
    struct files *files = file->files;
    struct mapped_file mapping = newest_mapping(file);
    struct locate_shortcut shortcut = {.is_known = is_known, .context = file};
    CLEANUP(closep)
    int fd = streq(file->path, VDSO) ? open_vdso(&mapping)
                                     : locate_mapped_file(files->proc_fd, &mapping, shortcut);
    if (fd == -EEXIST)
        return;
    bool is_handle = fd >= 0 && locate_make_safe_to_hold(files->proc_fd, &fd);
    struct statx status;
    if (fd >= 0 && read_status(fd, &status) == 0)
        keep_open(file, &fd, is_handle, &status);
    else if (open_job->is_eager)
        opener_alert(files->opener); // Perhaps it was gone because we came late.
}

static void end_opening(struct file *file) {
    LOCKED(&file->files->lock);
    file->is_opening = false;
}

static void destroy_open(struct job *job) {
    struct open_job *open_job = CONTAINER_OF(job, struct open_job, job);
    if (open_job->is_eager)
        end_opening(open_job->file);
    files_count_owner((uintptr_t)open_job->file, -1);
    free(open_job);
}

static struct job *new_open_job(struct file *file, const struct tenant *tenant, bool is_eager) {
    struct open_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (struct open_job){
        .job = {.run = run_open,
                .destroy = destroy_open,
                .resource = resource_of_device(file->key.device, tenant_numbers(tenant)),
                .is_urgent = true},
        .file = file,
        .is_eager = is_eager};
    if (streq(file->path, VDSO))
        job->job.resource = (struct resource){.kind = RESOURCE_PROCESS, .id = file->key.inode};
    file->users++;
    return &job->job;
}

// A tenant without room has its files opened only when a sample needs them.
static void open_eagerly(struct file *file, const struct file_use *use) {
    if (file->fd >= 0 || file->is_opening)
        return;
    struct claim claim = {.budget = BUDGET_FILES, .pid = use->pid, .is_greedy = use->is_greedy};
    if (!tenant_claim(file->tenant, claim))
        return;
    struct job *job = new_open_job(file, use->tenant, true);
    if (!job)
        return;
    if (use->mapping.is_recorded)
        tenant_charge(use->tenant, BUDGET_RECORDS, OPEN_COST_NS);
    file->is_opening = true;
    opener_post(file->files->opener, job);
}

static bool is_anonymous(const char *path) {
    return path[0] != '/' || streq(path, "//anon") || after_prefix(path, "/anon_hugepage") ||
           after_prefix(path, "/dev/zero") || after_prefix(path, "/SYSV");
}

// A file system with a device of its own has one set of inode numbers.
bool files_need_stat(const struct mapped_file *mapping) {
    return major(mapping->key.device) == 0 && !is_anonymous(mapping->path);
}

static struct file *new_file(struct files *files, const struct file_use *use) {
    const struct mapped_file *mapping = &use->mapping;
    size_t length = strlen(mapping->path);
    if (ends_with(mapping->path, DELETED_SUFFIX))
        length -= strlen(DELETED_SUFFIX);
    struct file *file = calloc(1, sizeof *file + length + 1);
    if (!file)
        return NULL;
    file->files = files;
    file->tenant = use->tenant;
    file->is_recorded = mapping->is_recorded;
    file->fd = -1;
    file->key = mapping->key;
    file->volume = use->stat_device == 0 ? 0 : volume_of(file, use->stat_device);
    memcpy(file->path, mapping->path, length);
    // A 32-bit process has a vDSO of its own kind, which only it can give us.
    if (streq(file->path, VDSO))
        file->key = (struct file_key){.inode = mapping->start <= UINT32_MAX ? mapping->tid : 0};
    return file;
}

// Takes *FRESH if the table has no such file.
static struct file *find_or_add(struct files *files, const struct file_use *use,
                                struct file **fresh) {
    struct file *file = find_listed(files, *fresh, (*fresh)->volume);
    if (file)
        return file;
    struct claim claim = {.budget = BUDGET_MEMORY,
                          .amount = memory_bytes_of(*fresh),
                          .pid = use->pid,
                          .is_greedy = use->is_greedy};
    if (!tenant_claim(use->tenant, claim))
        return NULL;
    file = TAKE(*fresh);
    file->id = files->next_id++;
    DL_APPEND(files->all, file);
    if (use->stat_device != 0 || !files_need_stat(&use->mapping))
        list(files, file);
    return file;
}

int files_acquire(struct files *files, const struct file_use *use, uint64_t *owner) {
    const struct mapped_file *mapping = &use->mapping;
    if (is_anonymous(mapping->path) && !streq(mapping->path, VDSO)) {
        bool is_kernels = streq(mapping->path, "[vsyscall]") || streq(mapping->path, "[uprobes]");
        *owner = is_kernels ? OWNER_UNKNOWN : OWNER_ANONYMOUS;
        return 0;
    }
    CLEANUP(freep) struct file *fresh = new_file(files, use);
    if (!fresh)
        return -ENOMEM;
    LOCKED(&files->lock);
    struct file *file = find_or_add(files, use, &fresh);
    if (!file)
        return -EDQUOT;
    file->users++;
    file->idle_ns = 0;
    file->user_tid = mapping->tid;
    file->start = mapping->start;
    file->end = mapping->end;
    open_eagerly(file, use);
    *owner = (uintptr_t)file;
    return 0;
}

static struct job *open_on_demand(struct file *file, const struct borrower *borrower) {
    LOCKED(&file->files->lock);
    uint64_t time_ns = now_ns();
    if (file->fd >= 0 || (file->tried_ns != 0 && time_ns - file->tried_ns < RETRY_NS))
        return NULL;
    file->tried_ns = time_ns;
    if (!file->is_opening) {
        file->user_tid = borrower->tid;
        file->start = borrower->range.start;
        file->end = borrower->range.end;
    }
    return new_open_job(file, borrower->tenant, false);
}

// A time in the future is some other clock's, and says nothing.
static bool is_since(struct statx_timestamp timestamp, uint64_t time_ns) {
    uint64_t wall_ns = timestamp_ns(timestamp);
    return wall_ns > time_ns + (uint64_t)wall_offset_ns() && wall_ns <= clock_ns(CLOCK_REALTIME);
}

// mtime can be forged, and ctime also changes on chmod or link, so check both.
static bool was_written_since(const struct file *file, const struct statx *status,
                              uint64_t time_ns) {
    if (streq(file->path, VDSO) || !is_since(status->stx_ctime, time_ns))
        return false;
    return is_since(status->stx_mtime, time_ns) ||
           !file_stamps_agree(file->stamp, stamp_of(file, status));
}

int files_borrow(struct file *file, struct borrower borrower, struct borrowed_file *borrowed) {
    struct files *files = file->files;
    struct job *job = open_on_demand(file, &borrower);
    if (job) {
        opener_submit(files->opener, job);
        opener_wait(files->opener, job, borrower.deadline_ns);
        opener_drop(files->opener, job);
    }
    file = file_of_owner((uintptr_t)file);
    LOCKED(&files->lock);
    struct statx status;
    if (file->fd < 0 || file->is_replaced || read_status(file->fd, &status) < 0)
        return -ENOENT;
    // A process that outlives a write to its file runs the new contents, but only from then on.
    if (was_written_since(file, &status, borrower.time_ns))
        return -ESTALE;
    file->tried_ns = 0;
    *borrowed = (struct borrowed_file){
        .fd = file->fd, .is_handle = file->is_handle, .stamp = stamp_of(file, &status)};
    return 0;
}

bool files_may_pin(struct file *file, uint64_t *inode) {
    LOCKED(&file->files->lock);
    struct statx status;
    if (file->fd < 0 || streq(file->path, VDSO))
        return false;
    *inode = file->stamp.key.inode;
    return !file->is_installed || (read_status(file->fd, &status) == 0 && status.stx_nlink == 0);
}

static void close_file(struct files *files, struct file *file) {
    if (file->fd < 0)
        return;
    tenant_charge(file->tenant, BUDGET_FILES, -1);
    // Closing a mere handle waits for nobody.
    struct resource resource = resource_of_device(file->key.device, tenant_numbers(file->tenant));
    opener_close(files->opener, take_fd(&file->fd),
                 file->is_handle ? (struct resource){.kind = RESOURCE_NONE} : resource);
    file->is_over_budget = false;
}

static void remove_file(struct files *files, struct file *file) {
    close_file(files, file);
    unlist(files, file);
    DL_DELETE(files->all, file);
    tenant_charge(file->tenant, BUDGET_MEMORY, -memory_bytes_of(file));
    files_count_owner((uintptr_t)file->twin, -1);
    free(file);
}

static bool may_linger(struct file *file, uint64_t time_ns) {
    if (file->idle_ns == 0)
        file->idle_ns = time_ns;
    return file->is_installed && !file->is_over_budget &&
           time_ns < file->idle_ns + INSTALLED_LINGER_NS;
}

// Newest first, so that a twin goes in the same sweep as the entries that stood for it.
void files_sweep(struct files *files, uint64_t time_ns) {
    if (!atomic_exchange(&files->needs_sweep, false))
        return;
    LOCKED(&files->lock);
    struct file *file = files->all ? files->all->prev : NULL;
    while (file) {
        struct file *older = file == files->all ? NULL : file->prev;
        if (file->users == 0 && !may_linger(file, time_ns))
            remove_file(files, file);
        else if (file->users == 0)
            files->needs_sweep = true;
        else if (file->is_over_budget)
            close_file(files, file);
        file = older;
    }
}
