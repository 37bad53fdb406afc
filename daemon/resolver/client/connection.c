#include "daemon/resolver/client/connection.h"

#include "daemon/base/mailbox.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

// The largest files that it accepts take about a second each.
#define HANG_NS (3 * NS_PER_SEC)
#define LOOK_INTERVAL_MS 100
#define START_COST_NS (250 * NS_PER_MS)
#define START_BURST_NS NS_PER_SEC

// Moves FD out of the way of the numbers that the child's descriptors are given.
static int move_up(int fd) {
    CLEANUP(closep) int old = fd;
    return old < 0 ? -1 : fcntl(old, F_DUPFD_CLOEXEC, RESOLVER_END_FD);
}

static int spawn(struct link *link, const int fds[RESOLVER_END_FD - RESOLVER_SOCKET_FD]) {
    char name[] = "profd", option[] = RESOLVER_ARGUMENT;
    posix_spawn_file_actions_t actions;
    int r = posix_spawn_file_actions_init(&actions);
    if (r != 0)
        return -r;
    for (int fd = RESOLVER_SOCKET_FD; fd < RESOLVER_END_FD && r == 0; fd++)
        r = posix_spawn_file_actions_adddup2(&actions, fds[fd - RESOLVER_SOCKET_FD], fd);
    r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, RESOLVER_END_FD);
    r = r ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    r = r ?: posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    // This link leads to our own executable even after an upgrade has replaced it.
    pid_t pid = 0;
    r = r
            ?: posix_spawn(&pid, "/proc/self/exe", &actions, NULL, (char *[]){name, option, NULL},
                           (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    link->pid = r == 0 ? pid : 0;
    return -r;
}

static pid_t *find_grave(struct link *link) {
    pid_t *vacant = NULL;
    for (pid_t *corpse = link->corpses; corpse < link->corpses + LINK_MAX_CORPSES; corpse++) {
        if (*corpse != 0 && waitpid(*corpse, NULL, WNOHANG) != 0)
            *corpse = 0;
        if (*corpse == 0)
            vacant = corpse;
    }
    return vacant;
}

int link_start(struct link *link) {
    bool has_grave = find_grave(link);
    if (link->pid != 0)
        return 0;
    if (!has_grave || link->next_start_ns > now_ns() + START_BURST_NS)
        return -EAGAIN;
    char path[32];
    int pair[2] = {-1, -1};
    snprintf(path, sizeof path, "/proc/self/fd/%d", link->arena_fd);
    (void)socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
    CLEANUP(closep) int ours = pair[0], theirs = move_up(pair[1]);
    CLEANUP(closep) int arena = move_up(open(path, O_RDONLY | O_CLOEXEC));
    CLEANUP(closep) int page = move_up(memfd_create("profd-progress", MFD_CLOEXEC));
    if (ours < 0 || theirs < 0 || arena < 0 || page < 0 ||
        ftruncate(page, sizeof(struct progress)) < 0 || fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return last_error();
    void *progress = mmap(NULL, sizeof(struct progress), PROT_READ, MAP_SHARED, page, 0);
    if (progress == MAP_FAILED)
        return last_error();
    int r = spawn(link, (int[]){theirs, arena, page});
    if (r < 0) {
        munmap(progress, sizeof(struct progress));
        return r;
    }
    link->progress = progress;
    link->socket_fd = take_fd(&ours);
    return 0;
}

static void end(struct link *link) {
    if (link->pid == 0)
        return;
    // Hanging up is all that we can do to a child of another user, if we lack CAP_KILL.
    kill(link->pid, SIGKILL);
    closep(&link->socket_fd);
    munmap(TAKE(link->progress), sizeof(struct progress));
    pid_t *grave = find_grave(link);
    if (grave)
        *grave = link->pid;
    link->pid = 0;
}

void link_fail(struct link *link, bool is_explained) {
    end(link);
    link->failures++;
    if (!is_explained)
        link->next_start_ns = MAX(link->next_start_ns, now_ns()) + START_COST_NS;
}

void link_release(struct link *link) {
    end(link);
    // Reaping it adds its CPU time to ours, for whoever measures us.
    for (int tries = 0; tries < 100; tries++) {
        find_grave(link);
        if (memcmp(link->corpses, (pid_t[LINK_MAX_CORPSES]){0}, sizeof link->corpses) == 0)
            return;
        usleep(1000);
    }
}

static int wait_for(const struct link *link, short events) {
    uint64_t steps = link->progress->steps;
    // Counting timeouts, not time, leaves out any time that we were stopped along with it.
    for (uint64_t still_ns = 0; still_ns < HANG_NS; still_ns += LOOK_INTERVAL_MS * NS_PER_MS) {
        if (poll(&(struct pollfd){link->socket_fd, events, 0}, 1, LOOK_INTERVAL_MS) > 0)
            return 0;
        if (now_ns() > *link->deadline_ns)
            return -ETIME;
        if (link->progress->steps != steps)
            still_ns = 0;
        steps = link->progress->steps;
    }
    return -ETIMEDOUT;
}

static int send_all(const struct link *link, const void *data, size_t size, const int *fds,
                    size_t fd_count) {
    for (size_t done = 0; done < size;) {
        ssize_t count = io_send(link->socket_fd, (const char *)data + done, size - done, fds,
                                done ? 0 : fd_count);
        int r = count == -EAGAIN ? wait_for(link, POLLOUT) : (int)MIN(count, 0);
        if (r < 0)
            return r;
        done += (size_t)MAX(count, 0);
    }
    return 0;
}

static int receive_all(const struct link *link, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = read(link->socket_fd, (char *)data + done, size - done);
        int r = count > 0 ? 0 : count < 0 && errno == EAGAIN ? wait_for(link, POLLIN) : -EPIPE;
        if (r < 0)
            return r;
        done += (size_t)MAX(count, 0);
    }
    return 0;
}

static int answer_question(const struct link *link, const struct link_handler *handler,
                           uint32_t type, const struct buffer *question) {
    struct link_answer answer = {.fd_count = 0};
    if (!handler->answer(handler->context, type, cursor_over(question->data, question->size),
                         &answer))
        return -EPROTO;
    struct {
        struct message_header header;
        struct file_stamp stamp;
    } message = {{MESSAGE_ANSWER, sizeof answer.stamp}, answer.stamp};
    int r = send_all(link, &message, sizeof message, answer.fds, answer.fd_count);
    for (size_t i = 0; i < answer.fd_count && !answer.is_borrowed; i++)
        handler->close(handler->context, answer.fds[i]);
    return r;
}

int link_exchange(struct link *link, const struct buffer *batch, const struct link_handler *handler,
                  struct buffer *results) {
    struct message_header header = {MESSAGE_BATCH, (uint32_t)batch->size};
    int r = buffer_status(batch) ?: send_all(link, &header, sizeof header, NULL, 0);
    r = r ?: send_all(link, batch->data, batch->size, NULL, 0);
    while (r == 0) {
        r = wait_for(link, POLLIN) ?: receive_all(link, &header, sizeof header);
        if (r < 0 || header.size > RESOLVER_MAX_MESSAGE_BYTES)
            return r ?: -EPROTO;
        buffer_clear(results);
        r = buffer_reserve(results, header.size) ? receive_all(link, results->data, header.size)
                                                 : -ENOMEM;
        results->size = r == 0 ? header.size : 0;
        if (r < 0 || header.type == MESSAGE_RESULTS)
            return r;
        r = now_ns() > *link->deadline_ns ? -ETIME
                                          : answer_question(link, handler, header.type, results);
    }
    return r;
}
