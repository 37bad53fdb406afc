#include "daemon/notify.h"

#include "core/base/text.h"
#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/base/sender.h"

#include <fcntl.h>
#include <stdarg.h>
#include <systemd/sd-daemon.h>

#define MAX_STATUS_BYTES 512

enum kind {
    KIND_READY,
    KIND_RELOADING,
    KIND_STOPPING,
    KIND_WATCHDOG,
    KIND_STATUS,
    KIND_KEEP_HISTORY,
    KIND_FORGET_HISTORY,
    KINDS,
};

struct message {
    uint64_t number; // In the order of posting. 0: none of this kind waits.
    int fd;          // Owned, or -1.
    char text[sizeof "STATUS=" + MAX_STATUS_BYTES * sizeof "\\xff"];
};

static void send_waiting_messages(void);

static struct sender sender = SENDER_OF(send_waiting_messages);
// These two are under sender.lock.
static struct message waiting[KINDS];
static uint64_t posted_count;

static bool take_oldest(struct message *message) {
    LOCKED(&sender.lock);
    struct message *oldest = NULL;
    for (struct message *other = waiting; other < waiting + KINDS; other++)
        if (other->number != 0 && (!oldest || other->number < oldest->number))
            oldest = other;
    if (!oldest)
        return false;
    *message = *oldest;
    oldest->number = 0;
    return true;
}

static void warn_of_unkept_history(int code) {
    log_warning("the history will not survive a restart: %s", strerror(-code));
}

static void send_waiting_messages(void) {
    struct message message;
    while (take_oldest(&message)) {
        bool has_fd = message.fd >= 0;
        int r = sd_pid_notify_with_fds(0, false, message.text, &message.fd, has_fd ? 1 : 0);
        if (r < 0 && has_fd)
            warn_of_unkept_history(r);
        closep(&message.fd);
    }
}

// Takes FD.
static void post(enum kind kind, const char *text, int fd) {
    LOCKED(&sender.lock);
    struct message *message = &waiting[kind];
    if (message->number != 0)
        closep(&message->fd);
    message->number = ++posted_count;
    message->fd = fd;
    snprintf(message->text, sizeof message->text, "%s", text);
    sender_wake(&sender);
}

bool notify_is_heard(void) {
    return getenv("NOTIFY_SOCKET") != NULL;
}

int notify_start(void) {
    return notify_is_heard() ? sender_start(&sender, "profd-notify") : 0;
}

void notify_flush(void) {
    if (notify_is_heard())
        sender_flush(&sender);
}

void notify_ready(void) {
    post(KIND_READY, "READY=1", -1);
}

void notify_reloading(void) {
    char text[64];
    snprintf(text, sizeof text, "RELOADING=1\nMONOTONIC_USEC=%ju",
             (uintmax_t)(now_ns() / NS_PER_US));
    post(KIND_RELOADING, text, -1);
}

void notify_stopping(void) {
    post(KIND_STOPPING, "STOPPING=1\nSTATUS=Stopping", -1);
}

void notify_watchdog(void) {
    post(KIND_WATCHDOG, "WATCHDOG=1", -1);
}

void notify_status(const char *format, ...) {
    CLEANUP(buffer_release) struct buffer line = {0};
    char text[MAX_STATUS_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    // A line break in a reason would start another assignment.
    buffer_printf(&line, "STATUS=");
    text_put_printable(&line, text);
    if (!line.failed)
        post(KIND_STATUS, (char *)line.data, -1);
}

void notify_keep_history(int fd) {
    if (!notify_is_heard())
        return;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        warn_of_unkept_history(last_error());
    else
        post(KIND_KEEP_HISTORY, "FDSTORE=1\nFDNAME=" NOTIFY_HISTORY_NAME "\nFDPOLL=0", copy);
}

void notify_forget_history(void) {
    post(KIND_FORGET_HISTORY, "FDSTOREREMOVE=1\nFDNAME=" NOTIFY_HISTORY_NAME, -1);
}
