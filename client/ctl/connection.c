#include "client/ctl/connection.h"

#include "core/base/io.h"
#include "core/protocol/varlink.h"

#include <sys/socket.h>

#define MAX_REPLY_BYTES (256 * MIB)

static int connect_to(const char *path, struct error *error) {
    struct sockaddr_un address;
    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int r = varlink_address(path, &address);
    if (r == 0 && (fd < 0 || connect(fd, &address, sizeof address) < 0))
        r = last_error();
    if (r < 0)
        return error_set(error, r, "can't reach profd at %s: %s. %s", path, strerror(-r),
                         r == -EACCES ? "Run as root, or join the group profd"
                                      : "Start it with `systemctl start profd`, or give --socket");
    return take_fd(&fd);
}

static int receive(int socket_fd, json_object **message, int *passed_fd) {
    CLEANUP(buffer_release) struct buffer input = {0};
    for (;;) {
        int fds[IO_MAX_FDS];
        size_t fd_count = 0;
        uint8_t *end = buffer_reserve(&input, 64 * KIB);
        ssize_t count = end ? io_receive(socket_fd, end, 64 * KIB, fds, &fd_count) : -ENOMEM;
        if (count <= 0)
            return count < 0 ? (int)count : -ECONNRESET;
        for (size_t i = 0; i < fd_count; i++) {
            closep(passed_fd);
            *passed_fd = fds[i];
        }
        input.size += (size_t)count;
        if (input.size > MAX_REPLY_BYTES || memchr(end, 0, (size_t)count))
            return varlink_take(&input, MAX_REPLY_BYTES, message);
    }
}

int connection_call(const char *socket_path, const char *method, json_object *parameters,
                    json_object **reply, int *fd, struct error *error) {
    CLEANUP(buffer_release) struct buffer request = {0};
    CLEANUP(json_object_putp) json_object *message = NULL;
    char name[128];
    snprintf(name, sizeof name, VARLINK_INTERFACE ".%s", method);
    varlink_put(&request, "method", name, parameters);
    if (request.size > VARLINK_MAX_REQUEST_BYTES)
        return error_set(error, -EMSGSIZE, "the request is longer than 64 KiB. Shorten its text");
    CLEANUP(closep) int socket_fd = connect_to(socket_path, error), passed_fd = -1;
    if (socket_fd < 0)
        return socket_fd;
    int r = buffer_status(&request)
                ?: (int)MIN(io_send(socket_fd, request.data, request.size, NULL, 0), 0);
    r = r ?: receive(socket_fd, &message, &passed_fd);
    if (r < 0)
        return error_set(error, r, "profd did not answer: %s. See `journalctl -u profd`",
                         strerror(-r));

    json_object *details = json_get(message, "parameters", json_type_object);
    if (*json_get_text(details, "message") && *json_get_text(message, "error"))
        return error_set(error, -EREMOTE, "%s", json_get_text(details, "message"));
    if (!details || *json_get_text(message, "error"))
        return error_set(error, -EREMOTE, "profd answered %s", json_serialize(message) ?: "");
    *reply = json_object_get(details);
    if (fd)
        *fd = take_fd(&passed_fd);
    return 0;
}
