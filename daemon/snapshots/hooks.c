#include "daemon/snapshots/hooks.h"

#include "core/base/hash.h"
#include "core/base/units.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/snapshots/hook_exec.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

#define MAX_QUEUED 256

static void run_next(struct hooks *hooks);

static void report_failure(struct hooks *hooks, const char *path, const char *what) {
    hooks->failed_count++;
    log_fields(LOG_WARNING, LOG_FIELDS(MESSAGE_HOOK_FAILED, log_field("PROFD_PATH=%s", path).text),
               "OnSnapshot= for %s %s. The snapshot is intact", path, what);
}

static int spawn(struct background_job *job, struct error *error) {
    struct hooks *hooks = CONTAINER_OF(job, struct hooks, job);
    char name[] = "profd", option[] = HOOK_ARGUMENT;
    char search[] = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    char *arguments[] = {name, option, hooks->current.program, hooks->current.path, NULL};
    char *environment[] = {search, hooks->current.reason, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    // A group of its own, so that the time limit reaches its children.
    int r = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    if (r == 0)
        r = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (r == 0)
        r = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (r == 0)
        r = posix_spawn(&hooks->spawned_pid, "/proc/self/exe", &actions, &attributes, arguments,
                        environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r == 0 ? 0 : error_set(error, -r, "%s", strerror(r));
}

// It is not reaped yet, so the number is still its own.
static void kill_group(const struct hooks *hooks) {
    if (hooks->pid != 0)
        kill(-hooks->pid, SIGKILL);
}

// With FAILURE NULL, it went well.
static void end_current(struct hooks *hooks, const char *failure) {
    kill_group(hooks);
    hooks->pid = 0;
    hooks->child = sd_event_source_disable_unref(hooks->child);
    timer_cancel(hooks->timer);
    hooks->is_busy = false;
    if (failure)
        report_failure(hooks, hooks->current.path, failure);
}

static int on_child_exit(sd_event_source *source UNUSED, const siginfo_t *info, void *context) {
    struct hooks *hooks = context;
    struct error failure;
    if (hooks->is_out_of_time)
        error_format(&failure, "was killed after %s. Raise OnSnapshotTimeoutSec=",
                     units_duration(hooks->current.limit_ns).text);
    else
        error_format(&failure, "ended with %s %d",
                     info->si_code == CLD_EXITED ? "status" : "signal", info->si_status);
    end_current(hooks, info->si_status != 0 ? failure.text : NULL);
    run_next(hooks);
    return 0;
}

static int on_timeout(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *context) {
    struct hooks *hooks = context;
    hooks->is_out_of_time = true;
    kill_group(hooks);
    return 0;
}

static void on_spawned(struct background_job *job, int status, const struct error *error UNUSED) {
    struct hooks *hooks = CONTAINER_OF(job, struct hooks, job);
    if (status == 0) {
        hooks->pid = hooks->spawned_pid;
        status = sd_event_add_child(hooks->background->loop, &hooks->child, hooks->pid, WEXITED,
                                    on_child_exit, hooks);
    }
    if (status >= 0) {
        timer_arm(hooks->timer, hooks->current.limit_ns);
        return;
    }
    struct error failure;
    error_format(&failure, "could not be started: %s", strerror(-status));
    end_current(hooks, failure.text);
}

static void after_spawning(struct background_job *job) {
    run_next(CONTAINER_OF(job, struct hooks, job));
}

// The caller frees it.
static struct hook *take_first(struct hooks *hooks) {
    struct hook *hook = hooks->queue;
    DL_DELETE(hooks->queue, hook);
    hooks->queued_count--;
    return hook;
}

static void run_next(struct hooks *hooks) {
    static const struct background_job_type type = {
        .work = spawn, .done = on_spawned, .release = after_spawning};
    if (hooks->is_busy || !hooks->queue)
        return;
    CLEANUP(freep) struct hook *hook = take_first(hooks);
    hooks->current = *hook;
    hooks->is_busy = true;
    hooks->is_out_of_time = false;
    background_start(hooks->background, &hooks->job, &type, hooks->current.program);
}

int hooks_start(struct hooks *hooks, struct background *background) {
    hooks->background = background;
    return timer_new(background->loop, &hooks->timer, on_timeout, hooks);
}

void hooks_run(struct hooks *hooks, const struct snapshots_config *config,
               const struct snapshot_info *snapshot) {
    if (!*config->hook)
        return;
    struct hook *hook = hooks->queued_count < MAX_QUEUED ? malloc(sizeof *hook) : NULL;
    if (!hook) {
        report_failure(hooks, snapshot->path, "was skipped, because too many are waiting");
        return;
    }
    memcpy(hook->program, config->hook, sizeof hook->program);
    snprintf(hook->path, sizeof hook->path, "%s", snapshot->path);
    snprintf(hook->reason, sizeof hook->reason, "PROFD_REASON=%s", snapshot->reason);
    hook->limit_ns = config->hook_limit_ns;
    DL_APPEND(hooks->queue, hook);
    hooks->queued_count++;
    run_next(hooks);
}

void hooks_release(struct hooks *hooks) {
    static const char failure[] = "was cut short, because profd is stopping";
    if (hooks->is_busy)
        end_current(hooks, failure);
    hooks->timer = sd_event_source_disable_unref(hooks->timer);
    while (hooks->queue) {
        CLEANUP(freep) struct hook *hook = take_first(hooks);
        report_failure(hooks, hook->path, failure);
    }
}
