// Whole reads and writes, and messages that carry descriptors. All return 0 or -errno.
#pragma once

#include "core/base/base.h"

#define IO_MAX_FDS 8

int io_write_all(int fd, const void *data, size_t size);
int io_pwrite_all(int fd, const void *data, size_t size, uint64_t offset);
// -ENODATA if the file ends first.
int io_pread_all(int fd, void *data, size_t size, uint64_t offset);
// Writes the first SIZE bytes of FROM, whose position it leaves alone.
int io_copy(int from_fd, int to_fd, uint64_t size);

// These two return the count of bytes instead of 0. The receiver owns the descriptors.
ssize_t io_send(int socket_fd, const void *data, size_t size, const int *fds, size_t fd_count);
ssize_t io_receive(int socket_fd, void *data, size_t size, int fds[IO_MAX_FDS], size_t *fd_count);
