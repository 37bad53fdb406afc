#include "daemon/resolver/client/connection.h"

#include "core/base/io.h"
#include "core/process/procfs.h"
#include "daemon/base/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

// The largest files that it accepts take about a second each.
#define HANG_NS (3 * NS_PER_SEC)
#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define STARVED_NS (LOOK_INTERVAL_NS / 10) // Of CPU time between two looks.
// Waiting for a CPU is no hang, but it counts for this much, so that every wait ends.
#define STARVED_LOOK_NS (LOOK_INTERVAL_NS / 10)
#define START_COST_NS (250 * NS_PER_MS)
#define START_BURST_NS NS_PER_SEC
#define CHILD_FDS (RESOLVER_END_FD - RESOLVER_SOCKET_FD)

// Moves FD out of the way of the numbers that the child's descriptors are given.
static int move_up(int fd) {
    CLEANUP(closep) int old = fd;
    return old < 0 ? -1 : fcntl(old, F_DUPFD_CLOEXEC, RESOLVER_END_FD);
}

// Returns 0 or a positive errno, as posix_spawn does.
static int arrange_descriptors(posix_spawn_file_actions_t *actions, const int fds[CHILD_FDS]) {
    int r = 0;
    for (int i = 0; i < CHILD_FDS && r == 0; i++)
        r = posix_spawn_file_actions_adddup2(actions, fds[i], RESOLVER_SOCKET_FD + i);
    if (r == 0)
        r = posix_spawn_file_actions_addclosefrom_np(actions, RESOLVER_END_FD);
    if (r == 0)
        r = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    if (r == 0)
        r = posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDOUT_FILENO);
    return r;
}

static int spawn(const int fds[CHILD_FDS], pid_t *pid) {
    char name[] = "profd";
    char option[] = RESOLVER_ARGUMENT;
    posix_spawn_file_actions_t actions;
    int r = posix_spawn_file_actions_init(&actions);
    if (r != 0)
        return -r;
    r = arrange_descriptors(&actions, fds);
    // This link leads to our own executable even after an upgrade has replaced it.
    if (r == 0)
        r = posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char *[]){name, option, NULL},
                        (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

// Returns how many are left. They are first in the list.
static size_t reap(struct connection *connection) {
    size_t count = 0;
    for (size_t i = 0; i < CONNECTION_MAX_UNREAPED; i++) {
        pid_t pid = connection->unreaped[i];
        connection->unreaped[i] = 0;
        if (pid != 0 && waitpid(pid, NULL, WNOHANG) == 0)
            connection->unreaped[count++] = pid;
    }
    return count;
}

int connection_start(struct connection *connection) {
    size_t unreaped = reap(connection);
    if (connection->pid != 0)
        return 0;
    if (unreaped == CONNECTION_MAX_UNREAPED ||
        connection->next_start_ns > now_ns() + START_BURST_NS)
        return -EAGAIN;
    char path[32];
    int pair[2] = {-1, -1};
    snprintf(path, sizeof path, "/proc/self/fd/%d", connection->arena_fd);
    (void)socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
    CLEANUP(closep) int ours = pair[0];
    CLEANUP(closep) int theirs = move_up(pair[1]);
    CLEANUP(closep) int arena = move_up(open(path, O_RDONLY | O_CLOEXEC));
    CLEANUP(closep) int page = move_up(memfd_create("profd-progress", MFD_CLOEXEC));
    if (ours < 0 || theirs < 0 || arena < 0 || page < 0 ||
        ftruncate(page, sizeof(struct progress)) < 0 || fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return last_error();
    void *progress =
        mmap(NULL, sizeof(struct progress), PROT_READ | PROT_WRITE, MAP_SHARED, page, 0);
    if (progress == MAP_FAILED)
        return last_error();
    pid_t pid = 0;
    int r = spawn((int[]){theirs, arena, page}, &pid);
    if (r < 0) {
        munmap(progress, sizeof(struct progress));
        return r;
    }
    connection->pid = pid;
    connection->progress = progress;
    connection->socket_fd = take_fd(&ours);
    return 0;
}

void connection_end(struct connection *connection, bool is_explained) {
    if (!is_explained)
        connection->next_start_ns = MAX(connection->next_start_ns, now_ns()) + START_COST_NS;
    if (connection->pid == 0)
        return;
    // Hanging up is all that we can do to a child of another user, if we lack CAP_KILL.
    kill(connection->pid, SIGKILL);
    closep(&connection->socket_fd);
    munmap(TAKE(connection->progress), sizeof(struct progress));
    connection->unreaped[reap(connection)] = connection->pid;
    connection->pid = 0;
}

void connection_release(struct connection *connection) {
    connection_end(connection, true);
    // Reaping it adds its CPU time to ours, for whoever measures us.
    for (int tries = 0; tries < 100 && reap(connection) > 0; tries++)
        usleep(1000);
}

static uint64_t cpu_time_ns(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return 0;
    return timespec_ns(time);
}

static bool is_runnable(pid_t pid) {
    CLEANUP(closep) int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    CLEANUP(buffer_release) struct buffer text = {0};
    struct procfs_stat stat;
    return procfs_read(proc_fd, (uint32_t)pid, 0, "stat", &text) == 0 &&
           procfs_parse_stat((char *)text.data, &stat) == 0 && stat.state == 'R';
}

// How much of the time since the last look counts towards a hang. *CPU_NS is from that look.
static uint64_t look_at_resolver(struct connection *connection, uint64_t *cpu_ns) {
    uint64_t before_ns = *cpu_ns;
    *cpu_ns = cpu_time_ns(connection->pid);
    if (before_ns == 0 || !is_runnable(connection->pid))
        return LOOK_INTERVAL_NS;
    uint64_t used_ns = *cpu_ns - before_ns;
    if (used_ns < STARVED_NS)
        connection->starved_ns = now_ns();
    return MIN(MAX(used_ns, STARVED_LOOK_NS), LOOK_INTERVAL_NS);
}

// Counting looks, not time, leaves out any time that we were stopped along with it.
static int wait_for(struct connection *connection, short events) {
    struct pollfd socket = {.fd = connection->socket_fd, .events = events};
    uint64_t steps = connection->progress->steps;
    uint64_t cpu_ns = 0;
    for (uint64_t still_ns = 0; still_ns < HANG_NS;) {
        connection->progress->deadline_ns = *connection->deadline_ns;
        if (poll(&socket, 1, LOOK_INTERVAL_NS / NS_PER_MS) > 0)
            return 0;
        if (now_ns() > *connection->deadline_ns)
            return -ETIME;
        still_ns += look_at_resolver(connection, &cpu_ns);
        if (connection->progress->steps != steps)
            still_ns = 0;
        steps = connection->progress->steps;
    }
    return -ETIMEDOUT;
}

// The descriptors go with the first byte.
static int send_all(struct connection *connection, const void *data, size_t size, const int *fds,
                    size_t fd_count) {
    for (size_t done = 0; done < size;) {
        ssize_t count = io_send(connection->socket_fd, (const char *)data + done, size - done, fds,
                                done == 0 ? fd_count : 0);
        if (count == -EAGAIN)
            count = wait_for(connection, POLLOUT);
        if (count < 0)
            return (int)count;
        done += (size_t)count;
    }
    return 0;
}

int connection_send(struct connection *connection, enum message_type type, const void *body,
                    size_t size, const int *fds, size_t fd_count) {
    connection->progress->deadline_ns = *connection->deadline_ns;
    // A small message goes in one piece, which saves the resolver a wake-up.
    struct {
        struct message_header header;
        uint8_t start[sizeof(struct file_stamp)];
    } first = {.header = {.type = type, .size = (uint32_t)size}};
    size_t start_bytes = size <= sizeof first.start ? size : 0;
    memcpy(first.start, body, start_bytes);
    int r = send_all(connection, &first, sizeof first.header + start_bytes, fds, fd_count);
    if (r < 0)
        return r;
    return send_all(connection, (const uint8_t *)body + start_bytes, size - start_bytes, NULL, 0);
}

static int receive_all(struct connection *connection, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = read(connection->socket_fd, (char *)data + done, size - done);
        if (count > 0) {
            done += (size_t)count;
            continue;
        }
        int r = count < 0 && errno == EAGAIN ? wait_for(connection, POLLIN) : -EPIPE;
        if (r < 0)
            return r;
    }
    return 0;
}

int connection_receive(struct connection *connection, uint32_t *type, struct buffer *body) {
    struct message_header header = {.size = 0};
    int r = wait_for(connection, POLLIN);
    if (r == 0)
        r = receive_all(connection, &header, sizeof header);
    if (r < 0)
        return r;
    if (header.size > RESOLVER_MAX_REPLY_BYTES)
        return -EPROTO;
    buffer_clear(body);
    if (!buffer_reserve(body, header.size))
        return -ENOMEM;
    r = receive_all(connection, body->data, header.size);
    if (r < 0)
        return r;
    body->size = header.size;
    *type = header.type;
    return 0;
}
