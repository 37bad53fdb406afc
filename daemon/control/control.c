#include "daemon/control/control.h"

#include "core/base/hash.h"
#include "core/base/io.h"
#include "core/protocol/varlink.h"
#include "daemon/control/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define MAX_CONNECTIONS 512
// For a client to send a whole request, or to take a whole reply.
#define CLIENT_TIMEOUT_US (30 * UINT64_C(1000000))
#define RETRY_ACCEPT_US 100000

// A connection has one call at a time, so the two are one structure.
struct call {
    struct control *control;
    int fd; // -1 once the client has gone.
    sd_event_source *io;
    sd_event_source *timer;
    struct buffer input;
    struct buffer output;
    size_t sent_bytes;
    int passed_fd;
    bool is_pending; // The handler has yet to answer.
    bool is_oneway;
    bool is_last; // The request was malformed, so the connection ends after the answer.
    struct call *prev, *next;
};

struct control {
    sd_event *loop;
    int fd;
    char *path; // If the socket is ours to remove.
    sd_event_source *io;
    sd_event_source *retry;
    control_handler handler;
    void *context;
    struct call *calls; // Least recently active first.
    size_t count;
    size_t limit;
};

// A call that is pending lives on until it is answered.
static void hang_up(struct call *call) {
    call->io = sd_event_source_disable_unref(call->io);
    call->timer = sd_event_source_disable_unref(call->timer);
    if (call->fd >= 0)
        call->control->count--;
    closep(&call->fd);
    if (call->is_pending)
        return;
    DL_DELETE(call->control->calls, call);
    closep(&call->passed_fd);
    buffer_release(&call->input);
    buffer_release(&call->output);
    free(call);
}

// With EVENTS 0, it waits for the handler, which has no time limit.
static void await(struct call *call, uint32_t events) {
    sd_event_source_set_io_events(call->io, events);
    sd_event_source_set_enabled(call->io, SD_EVENT_ON);
    sd_event_source_set_time_relative(call->timer, CLIENT_TIMEOUT_US);
    sd_event_source_set_enabled(call->timer, events ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
    DL_DELETE(call->control->calls, call);
    DL_APPEND(call->control->calls, call);
}

static int send_output(struct call *call) {
    while (call->sent_bytes < call->output.size) {
        ssize_t count =
            io_send(call->fd, call->output.data + call->sent_bytes,
                    call->output.size - call->sent_bytes, &call->passed_fd, call->passed_fd >= 0);
        if (count < 0)
            return (int)count;
        closep(&call->passed_fd);
        call->sent_bytes += (size_t)count;
    }
    call->sent_bytes = 0;
    call->output.size = 0;
    return 0;
}

// The event loop goes on from here, so an answer may be given from inside a handler.
static void finish(struct call *call, const char *error_name, json_object *parameters, int fd) {
    call->is_pending = false;
    if (call->is_oneway || call->fd < 0)
        json_object_put(parameters);
    else
        varlink_put(&call->output, error_name ? "error" : NULL, error_name, parameters);
    if (call->fd < 0 || call->output.failed) {
        hang_up(call);
        return;
    }
    if (fd >= 0 && !call->is_oneway)
        call->passed_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    (void)send_output(call);
    await(call, EPOLLOUT);
}

void call_reply(struct call *call, json_object *parameters, int fd) {
    finish(call, NULL, parameters, fd);
}

void call_fail(struct call *call, const char *error_name, const char *key, const char *text) {
    json_object *parameters = json_object_new_object();
    json_set_text(&parameters, key, text);
    finish(call, error_name, parameters, -1);
}

void call_fail_with(struct call *call, const char *message) {
    call_fail(call, VARLINK_INTERFACE ".Failed", "message", message);
}

// Returns false if the input holds no whole request yet.
static bool dispatch(struct call *call) {
    CLEANUP(json_object_putp) json_object *request = NULL;
    int r = varlink_take(&call->input, VARLINK_MAX_REQUEST_BYTES, &request);
    if (r == -EAGAIN)
        return false;
    call->is_pending = true;
    call->is_last = r < 0;
    call->is_oneway = json_get_bool(request, "oneway");
    await(call, 0);
    if (r < 0)
        call_fail_with(call, r == -EMSGSIZE ? "a request is at most 64 KiB long"
                                            : "a request is a JSON object and a NUL");
    else
        call->control->handler(call->control->context, call, json_get_text(request, "method"),
                               json_get(request, "parameters", json_type_object));
    return true;
}

static int receive_input(struct call *call) {
    uint8_t *end = buffer_reserve(&call->input, 4 * KIB);
    if (!end)
        return -ENOMEM;
    ssize_t count = read(call->fd, end, 4 * KIB);
    if (count < 0)
        return last_error();
    if (count == 0)
        return -EPIPE;
    call->input.size += (size_t)count;
    return 0;
}

static bool has_more_input(const struct call *call) {
    return call->input.size > 0 || recv(call->fd, &(char){0}, 1, MSG_PEEK) > 0;
}

static int on_ready(sd_event_source *source, int fd UNUSED, uint32_t events UNUSED, void *context) {
    struct call *call = context;
    uint32_t awaited = 0;
    sd_event_source_get_io_events(source, &awaited);
    // A client may send several calls that want no answer, and leave.
    if (awaited == 0 && call->is_oneway && has_more_input(call))
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
    int r = -EPIPE; // Only a hang-up is reported while nothing is awaited.
    if (awaited == EPOLLIN)
        r = receive_input(call);
    else if (awaited == EPOLLOUT)
        r = send_output(call);
    if (r == -EAGAIN)
        return 0;
    if (r < 0 || call->is_last)
        hang_up(call);
    else if (!dispatch(call) && awaited == EPOLLOUT)
        await(call, EPOLLIN);
    return 0;
}

static int on_timeout(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *call) {
    hang_up(call);
    return 0;
}

// Idle connections must not keep out the one that matters.
static bool make_room(struct control *control) {
    struct call *call;
    if (control->count < control->limit)
        return true;
    DL_FOREACH (control->calls, call) {
        struct pollfd ready = {.fd = call->fd, .events = POLLIN};
        if (!call->is_pending && poll(&ready, 1, 0) == 0) {
            hang_up(call);
            return true;
        }
    }
    return false;
}

static int on_retry(sd_event_source *source UNUSED, uint64_t time_us UNUSED, void *context) {
    return sd_event_source_set_enabled(((struct control *)context)->io, SD_EVENT_ON);
}

static int on_connection(sd_event_source *source, int fd, uint32_t events UNUSED, void *context) {
    struct control *control = context;
    struct call *call = make_room(control) ? malloc(sizeof *call) : NULL;
    int client = call ? accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1;
    if (client < 0) {
        // Out of descriptors or room. The client waits in the backlog.
        free(call);
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        sd_event_source_set_time_relative(control->retry, RETRY_ACCEPT_US);
        return sd_event_source_set_enabled(control->retry, SD_EVENT_ONESHOT);
    }
    *call = (struct call){.control = control, .fd = client, .passed_fd = -1};
    DL_APPEND(control->calls, call);
    control->count++;
    if (sd_event_add_io(control->loop, &call->io, client, EPOLLIN, on_ready, call) < 0 ||
        sd_event_add_time_relative(control->loop, &call->timer, CLOCK_MONOTONIC, CLIENT_TIMEOUT_US,
                                   0, on_timeout, call) < 0)
        hang_up(call);
    return 0;
}

void control_free(struct control *control) {
    if (!control)
        return;
    struct call *call, *next;
    DL_FOREACH_SAFE (control->calls, call, next)
        hang_up(call);
    sd_event_source_disable_unref(control->io);
    sd_event_source_disable_unref(control->retry);
    closep(&control->fd);
    if (control->path)
        unlink(control->path);
    free(control->path);
    free(control);
}

int control_new(sd_event *loop, int listen_fd, const char *path, control_handler handler,
                void *context, struct control **result, struct error *error) {
    CLEANUP(closep) int fd = listen_fd >= 0 ? listen_fd : socket_listen(path, error);
    struct rlimit files = {0};
    if (fd < 0)
        return fd;
    struct control *control = malloc(sizeof *control);
    if (!control)
        return error_set(error, -ENOMEM, "out of memory");
    getrlimit(RLIMIT_NOFILE, &files);
    *control = (struct control){.loop = loop,
                                .fd = take_fd(&fd),
                                .path = listen_fd >= 0 ? NULL : strdup(path),
                                .handler = handler,
                                .context = context,
                                .limit = MIN(files.rlim_cur / 4, MAX_CONNECTIONS)};
    (void)fcntl(control->fd, F_SETFL, O_NONBLOCK);
    int r = sd_event_add_io(loop, &control->io, control->fd, EPOLLIN, on_connection, control);
    if (r >= 0)
        r = sd_event_add_time(loop, &control->retry, CLOCK_MONOTONIC, UINT64_MAX, 1000, on_retry,
                              control);
    if (r < 0) {
        control_free(control);
        return error_set(error, r, "can't serve the control socket: %s", strerror(-r));
    }
    *result = control;
    return 0;
}
