// Opens files whose names strangers chose. Opening a FIFO waits for a writer, and merely opening a
// device can have effects.
#pragma once

#include "core/base/base.h"

#include <fcntl.h>
#include <sys/stat.h>

// A descriptor for reading, which the caller owns, or -errno. Links are followed. -EMEDIUMTYPE if
// it is not a regular file.
static inline int regular_open(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0)
        return last_error();
    if (!S_ISREG(status.st_mode))
        return -EMEDIUMTYPE;
    // Something else may have taken its place since, so this must not wait, and checks again.
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) < 0)
        return last_error();
    return S_ISREG(status.st_mode) ? take_fd(&fd) : -EMEDIUMTYPE;
}
