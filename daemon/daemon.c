#include "daemon/daemon.h"

#include "daemon/base/log.h"
#include "daemon/base/privileges.h"
#include "daemon/control/methods.h"
#include "daemon/notify.h"
#include "daemon/rules/wait.h"
#include "daemon/sources/sources.h"
#include "daemon/sources/waits/waits.h"

#include <signal.h>

// For OnSnapshot= programs that are still running when all else is done.
#define HOOK_GRACE_NS (5 * NS_PER_SEC)

static const int handled_signals[] = {SIGUSR2, SIGHUP, SIGTERM, SIGINT};

static void on_snapshot_saved(void *context, const struct snapshot_info *info) {
    struct daemon *daemon = context;
    notify_status("Recording; last snapshot %s", info->path);
    hooks_run(&daemon->hooks, &daemon->config->snapshots, info);
}

static void on_snapshot_failed(void *context UNUSED, const char *failure) {
    notify_status("Recording; %s", failure);
}

static void on_rule_fired(void *context, const struct trigger *trigger) {
    struct daemon *daemon = context;
    snapshots_trigger(&daemon->snapshots, trigger);
}

static void on_long_wait(void *context, const struct long_wait *wait) {
    struct daemon *daemon = context;
    rules_wait_report(daemon->rules, wait);
}

static void watch_waits(struct daemon *daemon) {
    struct source *waits = recorder_source(daemon->recorder, &source_waits);
    struct waits_status status = waits_read_status(waits);
    uint64_t lengths_ns[RULES_MAX];
    size_t count = rules_wait_lengths(daemon->rules, lengths_ns);
    int r = waits_watch(waits, lengths_ns, count, on_long_wait, daemon);
    if (r < 0)
        rules_wait_warn(daemon->rules, strerror(-r));
    else if (!status.is_on)
        rules_wait_warn(daemon->rules, status.why_off.text);
}

static void on_reload_begun(void *context UNUSED) {
    notify_reloading();
}

static int apply_config(void *context, const struct config *config, struct error *error) {
    struct daemon *daemon = context;
    CLEANUP(rules_freep) struct rules *rules = NULL;
    int r = rules_new(daemon->loop, &daemon->rule_sink, &config->rules, &rules, error);
    if (r < 0)
        return r;
    r = recorder_reconfigure(daemon->recorder, &config->recorder, error);
    if (r < 0)
        return r;
    *daemon->config = *config;
    rules_take_over(rules, daemon->rules);
    rules_free(daemon->rules);
    daemon->rules = TAKE(rules);
    watch_waits(daemon);
    recovery_start(&daemon->recovery);
    checkpoints_update(&daemon->checkpoints);
    return 0;
}

static void on_reload_ended(void *context UNUSED, const char *failure) {
    if (failure) {
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_NOT_RELOADED), "%s", failure);
        notify_status("Recording; %s", failure);
    } else {
        log_fields(LOG_INFO, LOG_FIELDS(MESSAGE_RELOADED), "reloaded the configuration");
        notify_status("Recording");
    }
    notify_ready();
}

static void begin_stopping(struct daemon *daemon) {
    daemon->is_stopping = true;
    daemon->rule_sink.is_closed = true;
    reloader_stop(&daemon->reloader);
    notify_stopping();
    snapshots_stop(&daemon->snapshots);
    checkpoints_stop(&daemon->checkpoints);
}

static int on_signal(sd_event_source *source UNUSED, const struct signalfd_siginfo *info,
                     void *context) {
    struct daemon *daemon = context;
    if (info->ssi_signo == SIGUSR2) {
        struct trigger trigger = {
            .source = TRIGGER_SIGNAL, .reason = "SIGUSR2", .time_ns = now_ns()};
        snapshots_trigger(&daemon->snapshots, &trigger);
    } else if (info->ssi_signo == SIGHUP) {
        reloader_request(&daemon->reloader, NULL, NULL);
    } else if (!daemon->is_stopping) {
        begin_stopping(daemon);
    }
    return 0;
}

static int on_mail(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
                   void *mailbox) {
    mailbox_run(mailbox);
    return 0;
}

void daemon_block_signals(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    for (size_t i = 0; i < ARRAY_SIZE(handled_signals); i++)
        sigaddset(&blocked, handled_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
}

static int open_loop(struct daemon *daemon) {
    int r = mailbox_open(&daemon->mailbox);
    if (r < 0)
        return r;
    r = sd_event_new(&daemon->loop);
    if (r < 0)
        return r;
    daemon->background = (struct background){.loop = daemon->loop, .mailbox = &daemon->mailbox};
    for (size_t i = 0; i < ARRAY_SIZE(handled_signals); i++) {
        r = sd_event_add_signal(daemon->loop, NULL, handled_signals[i], on_signal, daemon);
        if (r < 0)
            return r;
    }
    return sd_event_add_io(daemon->loop, NULL, daemon->mailbox.fd, EPOLLIN, on_mail,
                           &daemon->mailbox);
}

static void warn_of_missing_capabilities(void) {
    bool can_read_files = privileges_has(CAP_DAC_READ_SEARCH) || privileges_has(CAP_DAC_OVERRIDE);
    if (!privileges_has(CAP_SYS_PTRACE) || !can_read_files)
        log_warning(
            "other users' programs will have no names. Run as root, or with CAP_SYS_PTRACE and "
            "CAP_DAC_READ_SEARCH");
    else if (!privileges_has(CAP_SYS_ADMIN) && !privileges_has(CAP_CHECKPOINT_RESTORE))
        log_warning(
            "deleted libraries will have no names. Run as root, or with CAP_CHECKPOINT_RESTORE");
}

static int start_recording(struct daemon *daemon, struct error *error) {
    struct recorder_setup setup = {.source_types = source_types,
                                   .main_mailbox = &daemon->mailbox,
                                   .store_fd = take_fd(&daemon->systemd.store_fd),
                                   .is_store_kept = daemon->systemd.is_store_kept};
    int r = recorder_new(&daemon->config->recorder, setup, &daemon->recorder, error);
    if (r < 0)
        return r;
    daemon->rule_sink = (struct rule_sink){.submit = on_rule_fired, .context = daemon};
    r = rules_new(daemon->loop, &daemon->rule_sink, &daemon->config->rules, &daemon->rules, error);
    if (r < 0)
        return r;
    watch_waits(daemon);
    return 0;
}

static int start_snapshots(struct daemon *daemon) {
    daemon->snapshots = (struct snapshots){
        .background = &daemon->background,
        .recorder = daemon->recorder,
        .config = &daemon->config->snapshots,
        .handlers = {.saved = on_snapshot_saved, .failed = on_snapshot_failed, .context = daemon},
    };
    int r = snapshots_start(&daemon->snapshots);
    if (r < 0)
        return r;
    r = hooks_start(&daemon->hooks, &daemon->background);
    if (r < 0)
        return r;
    daemon->checkpoints = (struct checkpoints){.background = &daemon->background,
                                               .recorder = daemon->recorder,
                                               .config = &daemon->config->snapshots,
                                               .may_exist = daemon->systemd.store_inode != 0};
    r = checkpoints_start(&daemon->checkpoints);
    if (r < 0)
        return r;
    daemon->recovery = (struct recovery){.snapshots = &daemon->snapshots,
                                         .own_checkpoint = daemon->checkpoints.files.name};
    recovery_start(&daemon->recovery);
    return 0;
}

static int start(struct daemon *daemon, const struct config_sources *sources,
                 const char *socket_path, struct error *error) {
    int r = notify_start();
    if (r == 0)
        r = open_loop(daemon);
    if (r < 0)
        return error_set(error, r, "can't start the event loop: %s", strerror(-r));
    r = config_load(sources, &daemon->config, error);
    if (r < 0)
        return r;
    daemon->reloader = (struct reloader){
        .background = &daemon->background,
        .sources = sources,
        .handlers = {.begin = on_reload_begun,
                     .apply = apply_config,
                     .end = on_reload_ended,
                     .context = daemon},
    };
    // Missing privilege is the better thing to hear first, so the socket comes second.
    r = start_recording(daemon, error);
    if (r < 0)
        return r;
    r = control_new(daemon->loop, take_fd(&daemon->systemd.control_fd), socket_path,
                    methods_dispatch, daemon, &daemon->control, error);
    if (r < 0)
        return r;
    r = systemd_attach(&daemon->systemd, daemon->loop, daemon->recorder);
    if (r >= 0)
        r = start_snapshots(daemon);
    if (r < 0)
        return error_set(error, r, "can't set a timer: %s", strerror(-r));
    warn_of_missing_capabilities();
    log_fields(LOG_INFO, LOG_FIELDS(MESSAGE_STARTED), "recording. Snapshots go to %s",
               daemon->config->snapshots.directory);
    notify_status("Recording");
    notify_ready();
    return 0;
}

static void daemon_free(struct daemon *daemon) {
    snapshots_release(&daemon->snapshots);
    hooks_release(&daemon->hooks);
    systemd_release(&daemon->systemd);
    recorder_free(daemon->recorder);
    rules_free(daemon->rules);
    control_free(daemon->control);
    // A job that is stuck may yet come back and post to the mailbox.
    if (daemon->background.running)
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
           daemon->checkpoints.is_capturing || background_is_awaited(&daemon->background);
}

static int serve(struct daemon *daemon, struct error *error) {
    int r = 0;
    while (r >= 0 && has_work(daemon))
        r = sd_event_run(daemon->loop, UINT64_MAX);
    uint64_t deadline_ns = now_ns() + HOOK_GRACE_NS;
    while (r >= 0 && (has_work(daemon) || daemon->hooks.is_busy) && now_ns() < deadline_ns)
        r = sd_event_run(daemon->loop, (uint64_t)milliseconds_until(deadline_ns) * 1000);
    return r < 0 ? error_set(error, r, "the event loop failed: %s", strerror(-r)) : 0;
}

int daemon_run(const struct config_sources *sources, const char *socket_path, struct error *error) {
    struct daemon *daemon = calloc(1, sizeof *daemon);
    if (!daemon)
        return error_set(error, -ENOMEM, "out of memory");
    daemon->started_ns = now_ns();
    daemon->mailbox = MAILBOX_NONE;
    systemd_open(&daemon->systemd);
    int r = start(daemon, sources, socket_path, error);
    if (r == 0)
        r = serve(daemon, error);
    daemon_free(daemon);
    notify_flush();
    return r;
}
