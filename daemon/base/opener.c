#include "daemon/base/opener.h"

#include "core/base/hash.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define STUCK_NS (250 * NS_PER_MS)
#define MAX_THREADS 64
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
    uint64_t busy_since_ns; // 0 between jobs.
    uint64_t device;
};

struct opener {
    void (*poll)(void *context);
    void *context;
    int rings_fd; // An epoll of the watched descriptors, and of wake_fd.
    int wake_fd;
    atomic_uint_fast64_t alert_until_ns;
    uint64_t spent_until_ns;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *queues[2]; // By urgency.
    struct worker *active; // NULL once stopping.
    struct worker workers[MAX_THREADS];
};

static _Thread_local const struct worker *this_worker;

static bool is_device_stuck(const struct opener *opener, uint64_t device) {
    for (const struct worker *worker = opener->workers; worker < opener->workers + MAX_THREADS;
         worker++)
        if (device != 0 && worker != opener->active && worker->busy_since_ns != 0 &&
            worker->device == device)
            return true;
    return false;
}

static struct job *take_job(struct worker *worker, bool *refused) {
    struct opener *opener = worker->opener;
    LOCKED(&opener->lock);
    struct job *job = opener->queues[true] ?: opener->queues[false];
    if (!job || opener->active != worker)
        return NULL;
    DL_DELETE(opener->queues[job->urgent], job);
    *refused = is_device_stuck(opener, job->device);
    worker->busy_since_ns = now_ns();
    worker->device = job->device;
    return job;
}

static bool release(struct opener *opener, struct job *job, bool done) {
    LOCKED(&opener->lock);
    job->done |= done;
    if (done && job->references > 1)
        pthread_cond_broadcast(&opener->changed);
    return --job->references == 0;
}

void opener_drop(struct opener *opener, struct job *job) {
    if (release(opener, job, false))
        job->destroy(job);
}

// Returns whether the worker is still the active one. If not, it must touch nothing more.
static bool rest(struct worker *worker) {
    struct opener *opener = worker->opener;
    LOCKED(&opener->lock);
    worker->busy_since_ns = 0;
    worker->exists = opener->active == worker;
    if (!worker->exists)
        pthread_cond_broadcast(&opener->changed);
    return worker->exists;
}

void opener_alert(struct opener *opener) {
    opener->alert_until_ns = now_ns() + ALERT_NS;
}

static int choose_pause_ms(struct opener *opener) {
    uint64_t time_ns = now_ns(), spent_ns = MAX(opener->spent_until_ns, time_ns) + FAST_COST_NS;
    if (time_ns < opener->alert_until_ns)
        return FAST_MS;
    if (spent_ns > time_ns + FAST_CREDIT_NS)
        return SLOW_MS;
    opener->spent_until_ns = spent_ns;
    return FAST_MS;
}

// Returns whether the rings have had records.
static bool wait_for_work(struct opener *opener, bool in_burst) {
    struct epoll_event events[16];
    if (in_burst)
        poll(&(struct pollfd){opener->wake_fd, POLLIN, 0}, 1, choose_pause_ms(opener));
    int count = epoll_wait(opener->rings_fd, events, ARRAY_SIZE(events), in_burst ? 0 : -1);
    in_burst = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == opener->wake_fd)
            eventfd_read(opener->wake_fd, &(eventfd_t){0});
        else
            in_burst = true;
    }
    return in_burst;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct opener *opener = worker->opener;
    this_worker = worker;
    for (bool in_burst = false, refused; rest(worker);) {
        opener->poll(opener->context);
        struct job *job = take_job(worker, &refused);
        if (!job)
            in_burst = wait_for_work(opener, in_burst);
        if (job && !refused)
            job->run(job);
        if (job && release(opener, job, true))
            job->destroy(job);
    }
    return NULL;
}

static int add_worker(struct opener *opener) {
    for (struct worker *worker = opener->workers; worker < opener->workers + MAX_THREADS;
         worker++) {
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
    uint64_t since_ns = opener->active ? opener->active->busy_since_ns : 0;
    if (since_ns != 0 && now_ns() - since_ns > STUCK_NS)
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

    return r ?: add_worker(opener);
}

int opener_new(void (*poll)(void *context), void *context, struct opener **result) {
    struct opener *opener = malloc(sizeof *opener);
    if (!opener)
        return -ENOMEM;
    *opener = (struct opener){poll, context, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    int r = start(opener);
    if (r < 0)
        opener_free(opener);
    else
        *result = opener;
    return r;
}

static void wait_for_change(struct opener *opener, uint64_t deadline_ns) {
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_SEC),
                                (long)(deadline_ns % NS_PER_SEC)};
    pthread_cond_clockwait(&opener->changed, &opener->lock, CLOCK_MONOTONIC, &deadline);
}

static bool stop(struct opener *opener) {
    LOCKED(&opener->lock);
    uint64_t deadline_ns = now_ns() + OPENER_WAIT_NS;
    opener->active = NULL;
    eventfd_write(opener->wake_fd, 1);
    for (const struct worker *worker = opener->workers; worker < opener->workers + MAX_THREADS;
         worker++) {
        while (worker->exists && now_ns() < deadline_ns)
            wait_for_change(opener, deadline_ns);
        if (worker->exists)
            return false;
    }
    return true;
}

bool opener_free(struct opener *opener) {
    if (!opener)
        return true;
    if (!stop(opener))
        return false;
    for (struct job *job; (job = opener->queues[true] ?: opener->queues[false]);) {
        DL_DELETE(opener->queues[job->urgent], job);
        job->destroy(job);
    }
    closep(&opener->rings_fd);

    closep(&opener->wake_fd);
    free(opener);
    return true;
}

static void enqueue(struct opener *opener, struct job *job, int references) {
    LOCKED(&opener->lock);
    if (this_worker != opener->active && !opener->queues[true] && !opener->queues[false])
        eventfd_write(opener->wake_fd, 1);
    job->references = references;
    DL_APPEND(opener->queues[job->urgent], job);
}

void opener_post(struct opener *opener, struct job *job) {
    enqueue(opener, job, 1);
}

void opener_submit(struct opener *opener, struct job *job) {
    enqueue(opener, job, 2);
}

bool opener_wait(struct opener *opener, struct job *job, uint64_t deadline_ns) {
    LOCKED(&opener->lock);
    while (!job->done && now_ns() < deadline_ns) {
        replace_if_stuck(opener);
        wait_for_change(opener, MIN(deadline_ns, now_ns() + STUCK_NS / 2));
    }
    return job->done;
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

void opener_close(struct opener *opener, int fd) {
    struct close_job *job = fd < 0 ? NULL : malloc(sizeof *job);
    if (job) {
        *job = (struct close_job){{close_file, free_close_job}, fd};
        opener_post(opener, &job->job);
    } else {
        closep(&fd);
    }
}
