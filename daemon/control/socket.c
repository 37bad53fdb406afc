#include "daemon/control/socket.h"

#include "core/protocol/varlink.h"
#include "daemon/base/group.h"

#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>

// A socket that nobody listens on is left over from a crash.
static int clear_path(const struct sockaddr_un *address, struct error *error) {
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -EEXIST,
                         "%s exists and is not a socket. Give --socket another path", path);
    CLEANUP(closep) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, address, sizeof *address) == 0 || errno == EAGAIN)
        return error_set(error, -EADDRINUSE,
                         "another profd listens on %s. Stop it, or give --socket another path",
                         path);
    if (errno == ECONNREFUSED)
        unlink(path);
    return 0;
}

int socket_listen(const char *path, struct error *error) {
    struct sockaddr_un address;
    int r = varlink_address(path, &address);
    if (r < 0)
        return error_set(error, r, "the socket's path must have 1 to %zu bytes: '%s'",
                         sizeof address.sun_path - 1, path);
    struct sockaddr_un copy = address;
    (void)mkdir(dirname(copy.sun_path), 0755);
    r = clear_path(&address, error);
    if (r < 0)
        return r;
    // Nobody can connect before listen(), so the mode is right from the first moment that counts.
    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, &address, sizeof address) < 0 || chmod(path, 0660) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_set(error, last_error(),
                         "can't listen on %s: %m. Give --socket a path that you can write", path);
    (void)!lchown(path, (uid_t)-1, group_id());
    return take_fd(&fd);
}
