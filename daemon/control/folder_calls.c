#include "daemon/control/folder_calls.h"

#include "daemon/control/replies.h"
#include "daemon/snapshots/folder/folder.h"
#include "daemon/snapshots/folder/keep.h"

// The job's thread has all after `call`.
struct folder_call {
    struct background_job job;
    struct call *call;
    json_object *reply;
    char folder[PATH_MAX];
    char file[PATH_MAX];
    bool is_kept;
};

static void add_to_list(void *list, const struct snapshot_info *info) {
    json_push(list, reply_describe_snapshot(info));
}

static int list(struct background_job *job, struct error *error) {
    struct folder_call *pending = CONTAINER_OF(job, struct folder_call, job);
    json_object *snapshots = json_object_new_array();
    int r = folder_list(pending->folder, add_to_list, &snapshots, error);
    json_set(&pending->reply, "snapshots", snapshots);
    if (r == 0 && !pending->reply)
        return error_set(error, -ENOMEM, "out of memory");
    return r;
}

static int keep(struct background_job *job, struct error *error) {
    struct folder_call *pending = CONTAINER_OF(job, struct folder_call, job);
    return keep_set(pending->folder, pending->file, pending->is_kept, error);
}

static void answer(struct background_job *job, int status, const struct error *error) {
    struct folder_call *pending = CONTAINER_OF(job, struct folder_call, job);
    if (status < 0)
        call_fail_with(pending->call, error->text);
    else
        call_reply(pending->call, TAKE(pending->reply), -1);
}

static void folder_call_free(struct background_job *job) {
    struct folder_call *pending = CONTAINER_OF(job, struct folder_call, job);
    json_object_put(pending->reply);
    free(pending);
}

// Without memory, it fails the call.
static struct folder_call *folder_call_new(const char *folder, struct call *call) {
    struct folder_call *pending = calloc(1, sizeof *pending);
    if (!pending) {
        call_fail_with(call, "out of memory");
        return NULL;
    }
    pending->call = call;
    pending->reply = json_object_new_object();
    snprintf(pending->folder, sizeof pending->folder, "%s", folder);
    return pending;
}

void folder_calls_list(struct background *background, const char *folder, struct call *call) {
    static const struct background_job_type type = {.work = list,
                                                    .done = answer,
                                                    .release = folder_call_free,
                                                    .timeout_ns = BACKGROUND_DISK_TIMEOUT_NS};
    struct folder_call *pending = folder_call_new(folder, call);
    if (pending)
        background_start(background, &pending->job, &type, pending->folder);
}

void folder_calls_keep(struct background *background, const char *folder, const char *file,
                       bool is_kept, struct call *call) {
    static const struct background_job_type type = {.work = keep,
                                                    .done = answer,
                                                    .release = folder_call_free,
                                                    .timeout_ns = BACKGROUND_DISK_TIMEOUT_NS};
    struct folder_call *pending = folder_call_new(folder, call);
    if (!pending)
        return;
    snprintf(pending->file, sizeof pending->file, "%s", file);
    pending->is_kept = is_kept;
    const char *path = strchr(file, '/') ? pending->file : pending->folder;
    background_start(background, &pending->job, &type, path);
}
