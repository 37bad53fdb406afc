#include "daemon/systemd.h"

#include "core/base/units.h"
#include "daemon/base/log.h"
#include "daemon/notify.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

// A healthy recorder lags by up to a second.
#define LEAST_STALL_NS (1500 * NS_PER_MS)

static ino_t inode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// Of several listening sockets, the one named "control" wins, or else the first.
static void take_descriptor(struct systemd *systemd, int fd, const char *name) {
    bool is_history = streq(name, NOTIFY_HISTORY_NAME);
    bool is_listening = !is_history && sd_is_socket(fd, AF_UNIX, SOCK_STREAM, true) > 0;
    if (is_history && systemd->store_fd < 0) {
        systemd->store_fd = fd;
    } else if (is_listening && (systemd->control_fd < 0 || streq(name, "control"))) {
        closep(&systemd->control_fd);
        systemd->control_fd = fd;
    } else {
        log_warning("ignoring the inherited descriptor '%s'", name);
        close(fd);
    }
}

void systemd_open(struct systemd *systemd) {
    CLEANUP(freep) char **names = NULL;
    *systemd =
        (struct systemd){.control_fd = -1, .store_fd = -1, .is_store_kept = notify_is_heard()};
    int count = sd_listen_fds_with_names(true, &names);
    for (int i = 0; i < count; i++) {
        take_descriptor(systemd, SD_LISTEN_FDS_START + i, names[i]);
        free(names[i]);
    }
    systemd->store_inode = inode_of(systemd->store_fd);
}

static int on_watchdog(sd_event_source *source, uint64_t time_us UNUSED, void *context) {
    struct systemd *systemd = context;
    uint64_t lag_ns = recorder_lag_ns(systemd->recorder);
    bool is_stalled = lag_ns > MAX(systemd->watchdog_us * NS_PER_US / 2, LEAST_STALL_NS);
    if (!is_stalled)
        notify_watchdog();
    else if (!systemd->is_recorder_stalled)
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_STALLED),
                   "the recorder has stored nothing for %s, so the watchdog goes unfed",
                   units_duration(lag_ns).text);
    systemd->is_recorder_stalled = is_stalled;
    sd_event_source_set_time_relative(source, systemd->watchdog_us / 4);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int systemd_attach(struct systemd *systemd, sd_event *loop, struct recorder *recorder) {
    int fd = recorder_store_fd(recorder);
    systemd->recorder = recorder;
    if (inode_of(fd) != systemd->store_inode) {
        if (systemd->store_inode != 0) {
            log_warning("the history of the last run is not readable, so a new one begins");
            notify_forget_history();
        }
        notify_keep_history(fd);
    }
    if (sd_watchdog_enabled(false, &systemd->watchdog_us) <= 0)
        return 0;
    return sd_event_add_time_relative(loop, &systemd->watchdog, CLOCK_MONOTONIC, 0,
                                      systemd->watchdog_us / 16, on_watchdog, systemd);
}

void systemd_release(struct systemd *systemd) {
    systemd->watchdog = sd_event_source_disable_unref(systemd->watchdog);
    closep(&systemd->control_fd);
    closep(&systemd->store_fd);
}
