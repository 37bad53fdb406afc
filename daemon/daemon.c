// The main thread: signals, reloads, and the order of starting and stopping.
#include "daemon/daemon.h"

#include "daemon/base/log.h"
#include "daemon/base/privileges.h"

#include <signal.h>

// For OnSnapshot= programs that are still running when all else is done.
#define HOOK_GRACE_NS (5 * NS_PER_SEC)

static int apply_config(struct daemon *daemon, struct error *error) {
    CLEANUP(freep) struct config *config = NULL;
    CLEANUP(rules_freep) struct rules *rules = NULL;
    int r = config_load(daemon->sources, &config, error);
    r = r ?: rules_new(daemon, &config->rules, &rules, error);
    r = r ?: recorder_reconfigure(daemon->recorder, &config->recorder, error);
    if (r < 0)
        return r;
    free(daemon->config);
    daemon->config = TAKE(config);
    rules_take_over(rules, daemon->rules);
    rules_free(daemon->rules);
    daemon->rules = TAKE(rules);
    recovery_start(daemon);
    checkpoints_update(daemon);
    return 0;
}

int daemon_reload(struct daemon *daemon, struct error *error) {
    if (daemon->is_stopping)
        return error_set(error, -ESHUTDOWN, "profd is stopping");
    manager_say_reloading();
    int r = apply_config(daemon, error);
    if (r < 0) {
        error_format(error, "not reloaded, so the old configuration stays: %s", error->text);
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_RELOADED), "%s", error->text);
        manager_set_status("Recording; %s", error->text);
    } else {
        log_fields(LOG_INFO, LOG_FIELDS(MESSAGE_RELOADED), "reloaded the configuration");
        manager_set_status("Recording");
    }
    manager_say_ready();
    return r;
}

static void begin_stopping(struct daemon *daemon) {
    daemon->is_stopping = true;
    manager_say_stopping();
    snapshots_advance(daemon);
    checkpoints_update(daemon);
}

static int on_signal(sd_event_source *source UNUSED, const struct signalfd_siginfo *info,
                     void *context) {
    struct daemon *daemon = context;
    struct error error;
    if (info->ssi_signo == SIGUSR2)
        snapshots_trigger(daemon, &(struct trigger){TRIGGER_SIGNAL, "SIGUSR2"});
    else if (info->ssi_signo == SIGHUP)
        (void)daemon_reload(daemon, &error);
    else if (!daemon->is_stopping)
        begin_stopping(daemon);
    return 0;
}

static int on_mail(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
                   void *mailbox) {
    mailbox_run(mailbox);
    return 0;
}

// Before any thread starts, so that all of them have these signals blocked.
static int open_loop(struct daemon *daemon) {
    static const int signals[] = {SIGUSR2, SIGHUP, SIGTERM, SIGINT};
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    int r = mailbox_open(&daemon->mailbox) ?: sd_event_new(&daemon->loop);
    for (size_t i = 0; i < ARRAY_SIZE(signals) && r >= 0; i++) {
        sigaddset(&blocked, signals[i]);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
        r = sd_event_add_signal(daemon->loop, NULL, signals[i], on_signal, daemon);
    }
    if (r >= 0)
        r = sd_event_add_io(daemon->loop, NULL, daemon->mailbox.fd, EPOLLIN, on_mail,
                            &daemon->mailbox);
    daemon->chores = daemon->errands = (struct chores){daemon->loop, &daemon->mailbox};
    return r < 0 ? r : snapshots_start(daemon) ?: hooks_start(&daemon->hooks, daemon->loop);
}

static void warn_of_missing_capabilities(void) {
    if (!privileges_has(CAP_SYS_PTRACE) ||
        !(privileges_has(CAP_DAC_READ_SEARCH) || privileges_has(CAP_DAC_OVERRIDE)))
        log_warning(
            "other users' programs will have no names. Run as root, or with CAP_SYS_PTRACE and "
            "CAP_DAC_READ_SEARCH");
    else if (!privileges_has(CAP_SYS_ADMIN) && !privileges_has(CAP_CHECKPOINT_RESTORE))
        log_warning(
            "deleted libraries will have no names. Run as root, or with CAP_CHECKPOINT_RESTORE");
}

static int start(struct daemon *daemon, const char *socket_path, struct error *error) {
    int r = open_loop(daemon);
    if (r < 0)
        return error_set(error, r, "can't start the event loop: %s", strerror(-r));
    r = config_load(daemon->sources, &daemon->config, error);
    if (r < 0)
        return r;
    struct manager *manager = &daemon->manager;
    struct recorder_store store = {take_fd(&manager->store.fd), manager->store.is_kept};
    // Missing privilege is the better thing to hear first, so the socket comes second.
    r = recorder_new(&daemon->config->recorder, store, &daemon->mailbox, &daemon->recorder, error);
    r = r ?: rules_new(daemon, &daemon->config->rules, &daemon->rules, error);
    r = r
            ?: control_new(daemon->loop, take_fd(&manager->control_fd), socket_path,
                           methods_dispatch, daemon, &daemon->control, error);
    if (r < 0)
        return r;
    rules_take_over(daemon->rules, NULL);
    r = manager_attach(manager, daemon->loop, daemon->recorder) ?: checkpoints_start(daemon);
    if (r < 0)
        return error_set(error, r, "can't set a timer: %s", strerror(-r));
    warn_of_missing_capabilities();
    log_fields(LOG_INFO, LOG_FIELDS(MESSAGE_STARTED), "recording. Snapshots go to %s",
               daemon->config->snapshots.directory);
    manager_set_status("Recording");
    manager_say_ready();
    return 0;
}

static void daemon_free(struct daemon *daemon) {
    snapshots_release(&daemon->snapshots);
    hooks_release(&daemon->hooks);
    manager_release(&daemon->manager);
    recorder_free(daemon->recorder);
    rules_free(daemon->rules);
    control_free(daemon->control);
    // A chore that is stuck may yet come back and post to the mailbox.
    if (daemon->chores.running + daemon->errands.running > 0)
        return;
    checkpoints_release(&daemon->checkpoints);
    sd_event_unref(daemon->loop);
    mailbox_release(&daemon->mailbox);
    free(daemon->config);
    free(daemon);
}

// A snapshot that was asked for before the signal to stop is still made.
static bool has_work(const struct daemon *daemon) {
    return !daemon->is_stopping || daemon->snapshots.is_capturing ||
           daemon->checkpoints.is_capturing || daemon->chores.awaited + daemon->errands.awaited > 0;
}

static int serve(struct daemon *daemon) {
    int r = 0;
    while (r >= 0 && has_work(daemon))
        r = sd_event_run(daemon->loop, UINT64_MAX);
    uint64_t deadline_ns = now_ns() + HOOK_GRACE_NS;
    while (r >= 0 && (has_work(daemon) || daemon->hooks.queue) && now_ns() < deadline_ns)
        r = sd_event_run(daemon->loop, (uint64_t)milliseconds_until(deadline_ns) * 1000);
    return MIN(r, 0);
}

int daemon_run(const struct config_sources *sources, const char *socket_path, struct error *error) {
    struct daemon *daemon = calloc(1, sizeof *daemon);
    if (!daemon)
        return error_set(error, -ENOMEM, "out of memory");
    daemon->sources = sources;
    daemon->started_ns = now_ns();
    manager_open(&daemon->manager);
    int r = start(daemon, socket_path, error);
    if (r == 0 && (r = serve(daemon)) < 0)
        error_format(error, "the event loop failed: %s", strerror(-r));
    daemon_free(daemon);
    return r;
}
