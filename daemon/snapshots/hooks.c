#include "daemon/snapshots/hooks.h"

#include "core/base/hash.h"
#include "core/base/units.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

#define MAX_QUEUED 256

struct hook {
    char program[PATH_MAX];
    char path[PATH_MAX];
    char reason[4 * KIB]; // As a variable of the environment.
    uint64_t limit_ns;
    struct hook *prev, *next;
};

static void report(struct hooks *hooks, const char *path, const char *what) {
    hooks->failed++;
    log_fields(LOG_WARNING, LOG_FIELDS(MESSAGE_HOOK_FAILED, log_field("PROFD_PATH=%s", path).text),
               "OnSnapshot= for %s %s. The snapshot is intact", path, what);
}

static int spawn(struct hook *hook, pid_t *pid) {
    char name[] = "profd", option[] = HOOK_ARGUMENT;
    char search[] = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    // A group of its own, so that the time limit reaches its children.
    int r = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    r = r ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    r = r
            ?: posix_spawn(pid, "/proc/self/exe", &actions, &attributes,
                           (char *[]){name, option, hook->program, hook->path, NULL},
                           (char *[]){search, hook->reason, NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

// With FAILURE NULL, it went well.
static void drop_first(struct hooks *hooks, const char *failure) {
    struct hook *hook = hooks->queue;
    if (failure)
        report(hooks, hook->path, failure);
    DL_DELETE(hooks->queue, hook);
    hooks->count--;
    hooks->pid = 0;
    free(hook);
}

static void run_next(struct hooks *hooks);

static int on_exit_of_child(sd_event_source *source UNUSED, const siginfo_t *info, void *context) {
    struct hooks *hooks = context;
    char failure[128];
    if (hooks->is_killed)
        snprintf(failure, sizeof failure, "was killed after %s. Raise OnSnapshotTimeoutSec=",
                 units_duration(hooks->queue->limit_ns).text);
    else
        snprintf(failure, sizeof failure, "ended with %s %d",
                 info->si_code == CLD_EXITED ? "status" : "signal", info->si_status);
    // It is not reaped yet, so the number is still its own.
    kill(-hooks->pid, SIGKILL);
    timer_cancel(hooks->timer);
    hooks->child = sd_event_source_unref(hooks->child);
    drop_first(hooks, info->si_status != 0 ? failure : NULL);
    run_next(hooks);
    return 0;
}

static void run_next(struct hooks *hooks) {
    while (hooks->queue && hooks->pid == 0) {
        char failure[128];
        int r = spawn(hooks->queue, &hooks->pid);
        if (r == 0 && (r = sd_event_add_child(hooks->loop, &hooks->child, hooks->pid, WEXITED,
                                              on_exit_of_child, hooks)) < 0)
            kill(-hooks->pid, SIGKILL);
        if (r < 0) {
            snprintf(failure, sizeof failure, "could not be started: %s", strerror(-r));
            drop_first(hooks, failure);
        } else {
            hooks->is_killed = false;
            timer_arm(hooks->timer, hooks->queue->limit_ns);
        }
    }
}

static int on_timeout(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *context) {
    struct hooks *hooks = context;
    hooks->is_killed = true;
    kill(-hooks->pid, SIGKILL);
    return 0;
}

int hooks_start(struct hooks *hooks, sd_event *loop) {
    hooks->loop = loop;
    return timer_new(loop, &hooks->timer, on_timeout, hooks);
}

void hooks_run(struct hooks *hooks, const struct snapshots_config *config, const char *path,
               const char *reason) {
    if (!*config->hook)
        return;
    struct hook *hook = hooks->count < MAX_QUEUED ? malloc(sizeof *hook) : NULL;
    if (!hook) {
        report(hooks, path, "was skipped, because too many are waiting");
        return;
    }
    memcpy(hook->program, config->hook, sizeof hook->program);
    snprintf(hook->path, sizeof hook->path, "%s", path);
    snprintf(hook->reason, sizeof hook->reason, "PROFD_REASON=%s", reason);
    hook->limit_ns = config->hook_limit_ns;
    DL_APPEND(hooks->queue, hook);
    hooks->count++;
    run_next(hooks);
}

void hooks_release(struct hooks *hooks) {
    if (hooks->pid != 0)
        kill(-hooks->pid, SIGKILL);
    hooks->child = sd_event_source_disable_unref(hooks->child);
    hooks->timer = sd_event_source_disable_unref(hooks->timer);
    while (hooks->queue)
        drop_first(hooks, "was cut short, because profd is stopping");
}
