#include "core/base/io.h"

#include <assert.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(IO_MAX_FDS * sizeof(int))];
};

int io_write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (count <= 0)
            return count < 0 ? last_error() : -EIO;
        done += (size_t)count;
    }
    return 0;
}

int io_pwrite_all(int fd, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));
        if (count <= 0)
            return count < 0 ? last_error() : -EIO;
        done += (size_t)count;
    }
    return 0;
}

int io_pread_all(int fd, void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pread(fd, (char *)data + done, size - done, (off_t)(offset + done)));
        if (count <= 0)
            return count < 0 ? last_error() : -ENODATA;
        done += (size_t)count;
    }
    return 0;
}

int io_copy(int from_fd, int to_fd, uint64_t size) {
    uint8_t piece[64 * KIB];
    for (uint64_t done = 0; done < size; done += sizeof piece) {
        size_t count = (size_t)MIN(sizeof piece, size - done);
        int r = io_pread_all(from_fd, piece, count, done);
        if (r == 0)
            r = io_write_all(to_fd, piece, count);
        if (r < 0)
            return r;
    }
    return 0;
}

ssize_t io_send(int socket_fd, const void *data, size_t size, const int *fds, size_t fd_count) {
    union control control = {.bytes = {0}};
    struct iovec vector = {(void *)data, size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    assert(fd_count <= IO_MAX_FDS);
    if (fd_count > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
    }
    ssize_t count = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL));
    return count < 0 ? last_error() : count;
}

ssize_t io_receive(int socket_fd, void *data, size_t size, int fds[IO_MAX_FDS], size_t *fd_count) {
    union control control;
    struct iovec vector = {data, size};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    *fd_count = 0;
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
    if (count < 0)
        return last_error();
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        *fd_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, CMSG_DATA(header), *fd_count * sizeof(int));
    }
    return count;
}
