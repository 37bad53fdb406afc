#include "daemon/systemd.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "daemon/base/log.h"

#include <stdarg.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

// A healthy recorder lags by up to a second.
#define LEAST_STALL_NS (1500 * NS_PER_MS)

static ino_t inode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

void manager_open(struct manager *manager) {
    CLEANUP(freep) char **names = NULL;
    *manager = (struct manager){.control_fd = -1, .store = {-1, getenv("NOTIFY_SOCKET")}};
    int count = sd_listen_fds_with_names(true, &names);
    for (int i = 0; i < count; i++) {
        int fd = SD_LISTEN_FDS_START + i;
        int *place = streq(names[i], "history")                         ? &manager->store.fd
                     : sd_is_socket(fd, AF_UNIX, SOCK_STREAM, true) > 0 ? &manager->control_fd
                                                                        : NULL;
        if (place && (*place < 0 || streq(names[i], "control"))) {
            closep(place);
            *place = fd;
        } else {
            log_warning("ignoring the inherited descriptor '%s'", names[i]);
            close(fd);
        }
        free(names[i]);
    }
    manager->store_inode = inode_of(manager->store.fd);
}

static int on_watchdog(sd_event_source *source, uint64_t time_us UNUSED, void *context) {
    struct manager *manager = context;
    uint64_t lag_ns = recorder_lag_ns(manager->recorder);
    bool is_stalled = lag_ns > MAX(manager->watchdog_us * NS_PER_US / 2, LEAST_STALL_NS);
    if (!is_stalled)
        sd_notify(false, "WATCHDOG=1");
    else if (!manager->is_starving)
        log_fields(LOG_ERR, LOG_FIELDS(MESSAGE_STALLED),
                   "the recorder has stored nothing for %s, so the watchdog goes unfed",
                   units_duration(lag_ns).text);
    manager->is_starving = is_stalled;
    sd_event_source_set_time_relative(source, manager->watchdog_us / 4);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int manager_attach(struct manager *manager, sd_event *loop, struct recorder *recorder) {
    int fd = recorder_store_fd(recorder);
    manager->recorder = recorder;
    if (inode_of(fd) != manager->store_inode) {
        if (manager->store_inode != 0) {
            log_warning("the history of the last run is not readable, so a new one begins");
            sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=history");
        }
        int r = sd_pid_notify_with_fds(0, false, "FDSTORE=1\nFDNAME=history\nFDPOLL=0", &fd, 1);
        if (r < 0)
            log_warning("the history will not survive a restart: %s", strerror(-r));
    }
    if (sd_watchdog_enabled(false, &manager->watchdog_us) <= 0)
        return 0;
    return sd_event_add_time_relative(loop, &manager->watchdog, CLOCK_MONOTONIC, 0,
                                      manager->watchdog_us / 16, on_watchdog, manager);
}

void manager_release(struct manager *manager) {
    manager->watchdog = sd_event_source_disable_unref(manager->watchdog);
    closep(&manager->control_fd);
    closep(&manager->store.fd);
}

void manager_say_ready(void) {
    sd_notify(false, "READY=1");
}

void manager_say_reloading(void) {
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%ju", (uintmax_t)(now_ns() / NS_PER_US));
}

void manager_say_stopping(void) {
    sd_notify(false, "STOPPING=1\nSTATUS=Stopping");
}

void manager_set_status(const char *format, ...) {
    CLEANUP(buffer_release) struct buffer line = {0};
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    // A line break in a reason would start another assignment.
    buffer_printf(&line, "STATUS=");
    text_put_printable(&line, text);
    if (!line.failed)
        sd_notify(false, (char *)line.data);
}
