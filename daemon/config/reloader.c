#include "daemon/config/reloader.h"

#include "daemon/base/log.h"

#define MAX_REQUESTS 512
#define STOPPING "profd is stopping"

struct request {
    reloader_answer *answer;
    void *context;
};

// The job's thread owns `config` until it is back.
struct reload_job {
    struct background_job job;
    struct reloader *reloader;
    struct config *config;
    size_t request_count;
    struct request requests[MAX_REQUESTS];
};

static void start_next(struct reloader *reloader);

static void answer_all(const struct reload_job *reload, const char *failure) {
    for (size_t i = 0; i < reload->request_count; i++)
        reload->requests[i].answer(reload->requests[i].context, failure);
}

static int load(struct background_job *job, struct error *error) {
    struct reload_job *reload = CONTAINER_OF(job, struct reload_job, job);
    return config_load(reload->reloader->sources, &reload->config, error);
}

static void on_loaded(struct background_job *job, int status, const struct error *load_error) {
    struct reload_job *reload = CONTAINER_OF(job, struct reload_job, job);
    struct reloader *reloader = reload->reloader;
    const struct reloader_handlers *handlers = &reloader->handlers;
    struct error error = *load_error;
    if (status == 0)
        status = handlers->apply(handlers->context, reload->config, &error);
    const char *failure = NULL;
    if (status < 0) {
        error_format(&error, "not reloaded, so the old configuration stays: %s", error.text);
        failure = error.text;
    }
    handlers->end(handlers->context, failure);
    answer_all(reload, failure);
    reloader->running = NULL;
    start_next(reloader);
}

static void free_job(struct background_job *job) {
    struct reload_job *reload = CONTAINER_OF(job, struct reload_job, job);
    free(reload->config);
    free(reload);
}

static void start_next(struct reloader *reloader) {
    static const struct background_job_type type = {
        .work = load,
        .done = on_loaded,
        .release = free_job,
        .timeout_ns = 10 * NS_PER_SEC,
        .remedy = "Check its mount, and those of its drop-ins",
    };
    if (reloader->running || !reloader->next)
        return;
    reloader->running = TAKE(reloader->next);
    reloader->handlers.begin(reloader->handlers.context);
    background_start(reloader->background, &reloader->running->job, &type,
                     config_main_path(reloader->sources));
}

// Returns why it can't, or NULL.
static const char *add_request(struct reloader *reloader, struct request request) {
    if (reloader->is_stopped)
        return STOPPING;
    if (!reloader->next)
        reloader->next = calloc(1, sizeof *reloader->next);
    struct reload_job *reload = reloader->next;
    if (!reload)
        return "out of memory";
    reload->reloader = reloader;
    if (!request.answer)
        return NULL;
    if (reload->request_count == MAX_REQUESTS)
        return "too many reloads are waiting. Try again";
    reload->requests[reload->request_count++] = request;
    return NULL;
}

void reloader_request(struct reloader *reloader, reloader_answer *answer, void *context) {
    const char *failure =
        add_request(reloader, (struct request){.answer = answer, .context = context});
    if (!failure)
        start_next(reloader);
    else if (answer)
        answer(context, failure);
    else
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_RELOADED), "not reloaded: %s", failure);
}

void reloader_stop(struct reloader *reloader) {
    reloader->is_stopped = true;
    if (reloader->next)
        answer_all(reloader->next, STOPPING);
    free(TAKE(reloader->next));
    if (reloader->running)
        background_give_up(&reloader->running->job, -ESHUTDOWN, &(struct error){.text = STOPPING});
}
