#include "client/ctl/connection.h"

#include "core/base/io.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define MAX_REPLY_BYTES (256 * MIB)
#define PIECE_BYTES (256 * KIB)
#define SSH_LINGER_MS 1000

static void set_timeout(int fd, uint64_t timeout_ns) {
    struct timeval time = {(time_t)(timeout_ns / NS_PER_SEC),
                           (suseconds_t)(timeout_ns % NS_PER_SEC / NS_PER_US)};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
}

int connection_open(struct connection *connection, const char *path, uint64_t timeout_ns,
                    struct error *error) {
    struct sockaddr_un address;
    *connection = CONNECTION_NONE;
    connection->timeout_ns = timeout_ns;
    connection->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    path = path ?: VARLINK_DEFAULT_SOCKET;
    int r = connection->fd < 0 ? last_error() : varlink_address(path, &address);
    set_timeout(connection->fd, timeout_ns);
    if (r == 0 && connect(connection->fd, &address, sizeof address) < 0)
        r = last_error();
    if (r < 0)
        return error_set(error, r, "can't reach profd at %s: %s. %s", path, strerror(-r),
                         r == -EACCES ? "Run as root, or join the group profd"
                         : r == -EAGAIN
                             ? "It is stopped or stuck: see `systemctl status profd`"
                             : "Start it with `systemctl start profd`, or give --socket");
    return 0;
}

// The remote shell gets one string.
static void put_command(struct buffer *command, const char *path) {
    buffer_printf(command, "profctl bridge%s", path ? " --socket '" : "");
    for (const char *at = path; at && *at; at++)
        buffer_printf(command, *at == '\'' ? "'\\%c'" : "%c", *at);
    buffer_printf(command, "%s", path ? "'" : "");
}

// Cuts ":PORT" and the brackets of "[::1]" out of HOST.
static const char *split_port(char *host) {
    char *name = strrchr(host, '@') ? strrchr(host, '@') + 1 : host;
    char *end = *name == '[' ? strchr(name, ']') : NULL, *colon = strchr(end ?: name, ':');
    if (colon && colon != strrchr(name, ':'))
        return NULL;
    if (colon)
        *colon = 0;
    if (end) {
        *end = 0;
        memmove(name, name + 1, strlen(name));
    }
    return colon ? colon + 1 : NULL;
}

static int spawn_ssh(struct connection *connection, const char **arguments, int their_fd) {
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    posix_spawn_file_actions_init(&actions);
    int r = posix_spawn_file_actions_adddup2(&actions, their_fd, STDIN_FILENO);
    r = r ?: posix_spawn_file_actions_adddup2(&actions, their_fd, STDOUT_FILENO);
    r = r ?: posix_spawn_file_actions_adddup2(&actions, connection->ssh_errors_fd, STDERR_FILENO);
    r = r ?: posix_spawnp(&pid, arguments[0], &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    connection->ssh = r == 0 ? pid : 0;
    return -r;
}

int connection_open_remote(struct connection *connection, const char *host, const char *path,
                           bool may_ask, uint64_t timeout_ns, struct error *error) {
    CLEANUP(buffer_release) struct buffer command = {0};
    CLEANUP(freep) char *destination = strdup(host);
    int pair[2] = {-1, -1};
    *connection = CONNECTION_NONE;
    connection->timeout_ns = timeout_ns;
    put_command(&command, path);
    if (!destination || command.failed)
        return error_set(error, -ENOMEM, "out of memory");
    const char *port = split_port(destination), *arguments[12] = {"ssh", "-xT"};
    const char **next = arguments + 2;
    if (!may_ask)
        *next++ = "-oBatchMode=yes";
    if (port) {
        *next++ = "-p";
        *next++ = port;
    }
    *next++ = "--";
    *next++ = destination;
    *next = (char *)command.data;

    connection->ssh_errors_fd = memfd_create("ssh-errors", MFD_CLOEXEC);
    int r = connection->ssh_errors_fd < 0 ||
                    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0
                ? last_error()
                : spawn_ssh(connection, arguments, pair[1]);
    connection->fd = pair[0];
    closep(&pair[1]);
    return r < 0 ? error_set(error, r, "can't run ssh: %s", strerror(-r)) : 0;
}

// Gives ssh a moment to leave by itself, and to say why.
static void end_ssh(struct connection *connection, int patience_ms) {
    closep(&connection->fd);
    for (int waited_ms = 0; connection->ssh != 0; waited_ms++, usleep(1000)) {
        if (waited_ms == patience_ms)
            kill(connection->ssh, SIGTERM);
        if (waited_ms == patience_ms + SSH_LINGER_MS)
            kill(connection->ssh, SIGKILL);
        if (waitpid(connection->ssh, NULL, WNOHANG) != 0)
            connection->ssh = 0;
    }
}

void connection_release(struct connection *connection) {
    end_ssh(connection, 0);
    closep(&connection->ssh_errors_fd);
    buffer_release(&connection->input);
}

void reply_release(struct reply *reply) {
    json_object_put(reply->message);
    buffer_release(&reply->file);
    *reply = (struct reply){0};
}

static int receive_more(struct connection *connection, struct buffer *into, int *passed_fd) {
    int fds[IO_MAX_FDS];
    size_t fd_count = 0;
    uint8_t *end = buffer_reserve(into, PIECE_BYTES);
    ssize_t count = end ? io_receive(connection->fd, end, PIECE_BYTES, fds, &fd_count) : -ENOMEM;
    if (count <= 0)
        return count < 0 ? (int)count : -ECONNRESET;
    for (size_t i = 0; i < fd_count; i++) {
        closep(passed_fd);
        *passed_fd = fds[i];
    }
    into->size += (size_t)count;
    return 0;
}

static int read_passed(int fd, struct buffer *file) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return last_error();
    if (!buffer_reserve(file, (size_t)status.st_size))
        return -ENOMEM;
    file->size = (size_t)status.st_size;
    return io_pread_all(fd, file->data, file->size, 0);
}

static int receive(struct connection *connection, struct reply *reply) {
    CLEANUP(closep) int passed_fd = -1;
    struct buffer *input = &connection->input;
    int r = 0;
    for (size_t seen = 0;
         r == 0 && input->size <= MAX_REPLY_BYTES &&
         (input->size == seen || !memchr(input->data + seen, 0, input->size - seen));) {
        seen = input->size;
        r = receive_more(connection, input, &passed_fd);
    }
    r = r ?: varlink_take(input, MAX_REPLY_BYTES, &reply->message);
    if (r == 0 && passed_fd >= 0)
        return read_passed(passed_fd, &reply->file);
    uint64_t file_bytes = (uint64_t)json_get_int(reply->message, "file_bytes");
    if (file_bytes > 0) {
        reply->file = *input;
        *input = (struct buffer){0};
    }
    while (r == 0 && reply->file.size < file_bytes)
        r = receive_more(connection, &reply->file, &passed_fd);
    return r;
}

static int explain(struct connection *connection, int code, struct error *error) {
    char said[512] = "";
    if (code == -EAGAIN)
        return error_set(error, -ETIMEDOUT, "no answer within %s. %s, or raise --timeout",
                         units_duration(connection->timeout_ns).text,
                         connection->ssh
                             ? "Check the host and its profd"
                             : "profd is stopped or stuck: see `systemctl status profd`");
    if (!connection->ssh)
        return error_set(error, code, "profd did not answer: %s. See `journalctl -u profd`",
                         strerror(-code));
    if (code == -EBADMSG)
        return error_set(error, code,
                         "the answer is garbled. Keep the remote shell's start-up "
                         "files from printing anything");
    end_ssh(connection, SSH_LINGER_MS);
    off_t size = lseek(connection->ssh_errors_fd, 0, SEEK_END);
    (void)!pread(connection->ssh_errors_fd, said, sizeof said - 1,
                 MAX(size - (off_t)sizeof said + 1, 0));
    char *text = text_trim(said), *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
    return error_set(error, code, "%s",
                     *line ? after_prefix(line, "profctl: ") ?: line
                           : "ssh ended without an answer");
}

int connection_exchange(struct connection *connection, json_object *request, struct reply *reply,
                        struct error *error) {
    const char *text = json_serialize(request);
    if (!text)
        return error_set(error, -ENOMEM, "out of memory");
    if (strlen(text) > VARLINK_MAX_REQUEST_BYTES)
        return error_set(error, -EMSGSIZE, "the request is longer than 64 KiB. Shorten its text");
    reply_release(reply);
    set_timeout(connection->fd, connection->timeout_ns);
    ssize_t count = io_send(connection->fd, text, strlen(text) + 1, NULL, 0);
    int r = count < 0 ? (int)count : receive(connection, reply);
    reply->parameters = json_get(reply->message, "parameters", json_type_object);
    return r < 0 ? explain(connection, r, error) : 0;
}

int connection_call(struct connection *connection, const char *method, json_object *parameters,
                    struct reply *reply, struct error *error) {
    CLEANUP(json_object_putp) json_object *request = json_object_new_object();
    json_set_text(&request, "method", method);
    json_set(&request, "parameters",
             parameters ? json_object_get(parameters) : json_object_new_object());
    int r = connection_exchange(connection, request, reply, error);
    if (r < 0)
        return r;
    const char *name = json_get_text(reply->message, "error");
    if (*name && *json_get_text(reply->parameters, "message"))
        return error_set(error, -EREMOTE, "%s", json_get_text(reply->parameters, "message"));
    if (*name || !reply->parameters)
        return error_set(error, -EREMOTE, "profd answered %s. Is it of another version?",
                         json_serialize(reply->message) ?: "");
    return 0;
}
