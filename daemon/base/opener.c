#include "daemon/base/opener.h"

#include "core/base/hash.h"
#include "daemon/base/lock.h"
#include "daemon/base/thread.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/sysmacros.h>

#define MAX_THREADS 64
// Stuck on one kind of resource.
#define MAX_STUCK_FOR_TENANT 4
#define MAX_STUCK_FOR_GROUP 12
#define MAX_STUCK_ON_RESOURCE 16
// A mount that answers, but slowly, must not take all of the thread's time either.
#define SLOW_NS (50 * NS_PER_MS)
#define SLOW_REST_FACTOR 9
#define MAX_SLOW_REST_NS (2 * NS_PER_SEC)
#define SLOW_SLOTS 61
// A wake-up costs as much as several samples, and one exec is a burst of records. So while records
// keep coming, the rings are read on a timer: a fast one if there is credit for it or a new file
// has turned up lately, and otherwise a slow one.
#define FAST_MS 1
#define SLOW_MS 100
#define FAST_COST_NS (500 * NS_PER_MS)
#define FAST_CREDIT_NS (200 * FAST_COST_NS)
#define ALERT_NS NS_PER_SEC

struct worker {
    struct opener *opener;
    bool exists;
    struct job *job;        // While it runs.
    uint64_t busy_since_ns; // 0 between jobs.
    struct resource resource;
};

struct slow_mount {
    uint64_t device;
    uint64_t rests_until_ns;
};

struct opener {
    struct opener_settings settings;
    int rings_fd; // An epoll of the watched descriptors, and of wake_fd.
    int wake_fd;
    atomic_uint_fast64_t alert_until_ns;
    uint64_t spent_until_ns; // The active thread's.

    pthread_mutex_t lock; // For the rest.
    pthread_cond_t changed;
    struct job *urgent_jobs;
    struct job *other_jobs;
    struct job *put_off_jobs;
    struct worker *active; // NULL once stopping.
    struct worker workers[MAX_THREADS];
    struct slow_mount slow_mounts[SLOW_SLOTS];
};

static _Thread_local struct worker *this_worker;

struct resource resource_of_device(uint64_t device, struct job_owner owner) {
    enum resource_kind kind = major(device) == 0 ? RESOURCE_MOUNT : RESOURCE_DISK;
    return (struct resource){.kind = kind, .id = device, .owner = owner};
}

// One owner's stuck job says little of another's: it may have hung on the way to the resource.
static bool would_hang(const struct opener *opener, struct resource resource) {
    size_t on_resource = 0;
    size_t for_tenant = 0;
    size_t for_group = 0;
    if (resource.kind == RESOURCE_NONE)
        return false;
    for (size_t i = 0; i < MAX_THREADS; i++) {
        const struct worker *worker = &opener->workers[i];
        if (worker == opener->active || worker == this_worker || worker->busy_since_ns == 0 ||
            worker->resource.kind != resource.kind)
            continue;
        bool is_same_tenant = worker->resource.owner.tenant == resource.owner.tenant;
        if (worker->resource.id == resource.id && is_same_tenant)
            return true;
        on_resource += worker->resource.id == resource.id;
        for_tenant += is_same_tenant && resource.kind != RESOURCE_DISK;
        for_group += worker->resource.owner.group == resource.owner.group;
    }
    return on_resource >= MAX_STUCK_ON_RESOURCE || for_tenant >= MAX_STUCK_FOR_TENANT ||
           for_group >= MAX_STUCK_FOR_GROUP;
}

// A job that someone waits for is charged to that someone instead.
static bool is_resting(const struct opener *opener, const struct job *job, uint64_t time_ns) {
    const struct slow_mount *slow = &opener->slow_mounts[job->resource.id % SLOW_SLOTS];
    return job->resource.kind == RESOURCE_MOUNT && job->references == 1 && !job->must_run &&
           slow->device == job->resource.id && time_ns < slow->rests_until_ns;
}

static void note_if_slow(struct opener *opener, const struct worker *worker) {
    if (worker->resource.kind != RESOURCE_MOUNT || worker->busy_since_ns == 0)
        return;
    uint64_t time_ns = opener->settings.now();
    uint64_t took_ns = time_ns - worker->busy_since_ns;
    if (took_ns > SLOW_NS)
        opener->slow_mounts[worker->resource.id % SLOW_SLOTS] = (struct slow_mount){
            .device = worker->resource.id,
            .rests_until_ns = time_ns + MIN(took_ns * SLOW_REST_FACTOR, MAX_SLOW_REST_NS)};
}

static struct job *dequeue(struct opener *opener) {
    struct job **queue = opener->urgent_jobs ? &opener->urgent_jobs : &opener->other_jobs;
    struct job *job = *queue;
    if (job)
        DL_DELETE(*queue, job);
    return job;
}

static struct job *take_job(struct worker *worker, bool *is_refused) {
    struct opener *opener = worker->opener;
    LOCKED(&opener->lock);
    for (struct job *job; opener->active == worker && (job = dequeue(opener));) {
        uint64_t time_ns = opener->settings.now();
        *is_refused = would_hang(opener, job->resource) || is_resting(opener, job, time_ns);
        if (*is_refused && job->must_run) {
            DL_APPEND(opener->put_off_jobs, job);
            continue;
        }
        worker->job = job;
        worker->busy_since_ns = time_ns;
        worker->resource = job->resource;
        return job;
    }
    return NULL;
}

bool opener_enter(struct resource resource) {
    struct opener *opener = this_worker->opener;
    LOCKED(&opener->lock);
    if (would_hang(opener, resource))
        return false;
    this_worker->resource = resource;
    this_worker->busy_since_ns = opener->settings.now();
    return true;
}

// Both return whether that was the last reference.
static bool finish_job(struct worker *worker) {
    struct opener *opener = worker->opener;
    LOCKED(&opener->lock);
    struct job *job = TAKE(worker->job);
    job->is_done = true;
    if (job->references > 1)
        pthread_cond_broadcast(&opener->changed);
    return --job->references == 0;
}

static bool release_job(struct opener *opener, struct job *job) {
    LOCKED(&opener->lock);
    return --job->references == 0;
}

void opener_drop(struct opener *opener, struct job *job) {
    if (release_job(opener, job))
        job->destroy(job);
}

// Returns whether the worker is still the active one. If not, it must touch nothing more.
static bool become_idle(struct worker *worker) {
    struct opener *opener = worker->opener;
    LOCKED(&opener->lock);
    note_if_slow(opener, worker);
    worker->busy_since_ns = 0;
    if (opener->active == worker)
        return true;
    worker->exists = false;
    DL_CONCAT(opener->other_jobs, opener->put_off_jobs);
    opener->put_off_jobs = NULL;
    eventfd_write(opener->wake_fd, 1);
    pthread_cond_broadcast(&opener->changed);
    return false;
}

void opener_poll(struct opener *opener) {
    opener->settings.poll(opener->settings.context);
}

void opener_alert(struct opener *opener) {
    opener->alert_until_ns = opener->settings.now() + ALERT_NS;
}

static int choose_pause_ms(struct opener *opener) {
    uint64_t time_ns = opener->settings.now();
    uint64_t spent_ns = MAX(opener->spent_until_ns, time_ns) + FAST_COST_NS;
    if (time_ns < opener->alert_until_ns)
        return FAST_MS;
    if (spent_ns > time_ns + FAST_CREDIT_NS)
        return SLOW_MS;
    opener->spent_until_ns = spent_ns;
    return FAST_MS;
}

// Returns whether the rings have had records.
static bool wait_for_work(struct opener *opener, bool is_in_burst) {
    struct epoll_event events[16];
    if (is_in_burst)
        poll(&(struct pollfd){.fd = opener->wake_fd, .events = POLLIN}, 1, choose_pause_ms(opener));
    int count = epoll_wait(opener->rings_fd, events, ARRAY_SIZE(events), is_in_burst ? 0 : -1);
    bool has_records = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == opener->wake_fd)
            eventfd_read(opener->wake_fd, &(eventfd_t){0});
        else
            has_records = true;
    }
    return has_records;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    bool is_in_burst = false;
    this_worker = worker;
    while (become_idle(worker)) {
        opener_poll(worker->opener);
        bool is_refused = false;
        struct job *job = take_job(worker, &is_refused);
        if (!job) {
            is_in_burst = wait_for_work(worker->opener, is_in_burst);
            continue;
        }
        if (!is_refused)
            job->run(job);
        if (finish_job(worker))
            job->destroy(job);
    }
    return NULL;
}

static int add_worker(struct opener *opener) {
    for (size_t i = 0; i < MAX_THREADS; i++) {
        struct worker *worker = &opener->workers[i];
        if (worker->exists)
            continue;
        *worker = (struct worker){.opener = opener};
        int r = thread_start(NULL, "profd-opener", work, worker);
        if (r == 0) {
            worker->exists = true;
            opener->active = worker;
        }
        return r;
    }
    return -EAGAIN;
}

static void replace_if_stuck(struct opener *opener) {
    struct worker *worker = opener->active;
    if (!worker || worker->busy_since_ns == 0 ||
        opener->settings.now() - worker->busy_since_ns <= OPENER_STUCK_NS)
        return;
    if (worker->job)
        worker->job->is_stuck = true;
    (void)add_worker(opener);
}

void opener_check(struct opener *opener) {
    LOCKED(&opener->lock);
    replace_if_stuck(opener);
}

static int add_to_epoll(int epoll_fd, int fd, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = fd};
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? last_error() : 0;
}

int opener_watch(struct opener *opener, int fd) {
    return add_to_epoll(opener->rings_fd, fd, EPOLLIN | EPOLLET);
}

static int start(struct opener *opener) {
    LOCKED(&opener->lock);
    opener->rings_fd = epoll_create1(EPOLL_CLOEXEC);
    opener->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (opener->rings_fd < 0 || opener->wake_fd < 0)
        return last_error();
    int r = add_to_epoll(opener->rings_fd, opener->wake_fd, EPOLLIN);
    return r < 0 ? r : add_worker(opener);
}

int opener_new(struct opener_settings settings, struct opener **result) {
    struct opener *opener = malloc(sizeof *opener);
    if (!opener)
        return -ENOMEM;
    *opener = (struct opener){.settings = settings,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    int r = start(opener);
    if (r < 0)
        opener_free(opener);
    else
        *result = opener;
    return r;
}

static void wait_for_change(struct opener *opener, uint64_t longest_ns) {
    uint64_t until_ns = now_ns() + longest_ns;
    struct timespec until = {.tv_sec = (time_t)(until_ns / NS_PER_SEC),
                             .tv_nsec = (long)(until_ns % NS_PER_SEC)};
    pthread_cond_clockwait(&opener->changed, &opener->lock, CLOCK_MONOTONIC, &until);
}

static bool stop(struct opener *opener) {
    LOCKED(&opener->lock);
    uint64_t deadline_ns = now_ns() + OPENER_WAIT_NS;
    opener->active = NULL;
    eventfd_write(opener->wake_fd, 1);
    for (size_t i = 0; i < MAX_THREADS; i++) {
        while (opener->workers[i].exists && now_ns() < deadline_ns)
            wait_for_change(opener, OPENER_STUCK_NS);
        if (opener->workers[i].exists)
            return false;
    }
    return true;
}

bool opener_free(struct opener *opener) {
    if (!opener)
        return true;
    if (!stop(opener))
        return false;
    for (struct job *job; (job = dequeue(opener));)
        job->destroy(job);
    closep(&opener->rings_fd);
    closep(&opener->wake_fd);
    free(opener);
    return true;
}

static void enqueue(struct opener *opener, struct job *job, int references) {
    LOCKED(&opener->lock);
    if (this_worker != opener->active && !opener->urgent_jobs && !opener->other_jobs)
        eventfd_write(opener->wake_fd, 1);
    job->references = references;
    struct job **queue = job->is_urgent ? &opener->urgent_jobs : &opener->other_jobs;
    DL_APPEND(*queue, job);
}

void opener_post(struct opener *opener, struct job *job) {
    enqueue(opener, job, 1);
}

void opener_submit(struct opener *opener, struct job *job) {
    enqueue(opener, job, 2);
}

bool opener_wait(struct opener *opener, struct job *job, uint64_t deadline_ns) {
    LOCKED(&opener->lock);
    while (!job->is_done) {
        replace_if_stuck(opener);
        uint64_t time_ns = opener->settings.now();
        if (time_ns >= deadline_ns || (job->is_stuck && job->is_optional))
            return false;
        wait_for_change(opener, MIN(deadline_ns - time_ns, OPENER_STUCK_NS / 4));
    }
    return true;
}

struct close_job {
    struct job job;
    int fd;
};

static void close_file(struct job *job) {
    closep(&CONTAINER_OF(job, struct close_job, job)->fd);
}

static void free_close_job(struct job *job) {
    close_file(job);
    free(job);
}

void opener_close(struct opener *opener, int fd, struct resource resource) {
    if (fd < 0)
        return;
    struct close_job *job = malloc(sizeof *job);
    if (!job) {
        close(fd);
        return;
    }
    *job = (struct close_job){.job = {.run = close_file,
                                      .destroy = free_close_job,
                                      .resource = resource,
                                      .must_run = true},
                              .fd = fd};
    opener_post(opener, &job->job);
}
