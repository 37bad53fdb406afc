#include "daemon/base/background.h"

#include "core/base/hash.h"
#include "daemon/base/timer.h"

// Of one type.
#define MAX_JOBS_PER_PATH 16
#define MAX_JOBS 64

static void call_done(struct background_job *job, int status, const struct error *error) {
    job->timer = sd_event_source_disable_unref(job->timer);
    job->is_done = true;
    job->type->done(job, status, error);
}

static void release(struct background_job *job) {
    if (job->type->release)
        job->type->release(job);
}

static void on_returned(struct task *task) {
    struct background_job *job = CONTAINER_OF(task, struct background_job, task);
    DL_DELETE(job->background->running, job);
    if (!job->is_done)
        call_done(job, job->status, &job->error);
    release(job);
}

static void *run_job(void *argument) {
    struct background_job *job = argument;
    job->status = job->type->work(job, &job->error);
    mailbox_post(job->background->mailbox, &job->task, on_returned);
    return NULL;
}

void background_give_up(struct background_job *job, int status, const struct error *error) {
    call_done(job, status, error);
}

static const char *remedy_of(const struct background_job *job) {
    return job->type->remedy ? job->type->remedy : "Check its mount";
}

static int on_timeout(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *context) {
    struct background_job *job = context;
    struct error error;
    error_format(&error, "%.300s has not answered for %ju s. %s", job->path,
                 (uintmax_t)(job->type->timeout_ns / NS_PER_SEC), remedy_of(job));
    background_give_up(job, -ETIMEDOUT, &error);
    return 0;
}

static bool has_room(const struct background_job *job) {
    size_t of_type = 0, on_path = 0;
    for (const struct background_job *other = job->background->running; other;
         other = other->next) {
        if (other->type != job->type)
            continue;
        of_type++;
        if (streq(other->path, job->path))
            on_path++;
    }
    return of_type < MAX_JOBS && on_path < MAX_JOBS_PER_PATH;
}

static int start_thread(struct background_job *job) {
    if (!has_room(job))
        return -EBUSY;
    if (job->type->timeout_ns > 0) {
        int r = timer_new(job->background->loop, &job->timer, on_timeout, job);
        if (r < 0)
            return r;
        timer_arm(job->timer, job->type->timeout_ns);
    }
    return thread_start(NULL, "profd-job", run_job, job);
}

void background_start(struct background *background, struct background_job *job,
                      const struct background_job_type *type, const char *path) {
    *job = (struct background_job){.type = type, .path = path, .background = background};
    int r = start_thread(job);
    if (r == 0) {
        DL_APPEND(background->running, job);
        return;
    }
    struct error error;
    error_format(&error, "can't start work on %.300s: %s. %s", path, strerror(-r), remedy_of(job));
    call_done(job, r, &error);
    release(job);
}

bool background_is_awaited(const struct background *background) {
    for (const struct background_job *job = background->running; job; job = job->next)
        if (job->timer)
            return true;
    return false;
}
