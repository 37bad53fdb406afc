// A temporary folder of small files, to stand in for /proc or /sys.
#pragma once

#include "core/base/io.h"
#include "tests/unit/test.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

struct fake_root {
    char path[32];
    int fd;
};

static inline struct fake_root fake_root_new(void) {
    struct fake_root root = {"/tmp/profd-test-XXXXXX"};
    assert_non_null(mkdtemp(root.path));
    root.fd = open(root.path, O_PATH | O_CLOEXEC);
    return root;
}

static inline void fake_root_write(const struct fake_root *root, const char *path,
                                   const char *text) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        CLEANUP(freep) char *folder = strndup(path, (size_t)(slash - path));
        mkdirat(root->fd, folder, 0700);
    }
    CLEANUP(closep) int fd = openat(root->fd, path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(io_write_all(fd, text, strlen(text)), 0);
}

static inline int fake_root_remove(const char *path, const struct stat *status UNUSED,
                                   int type UNUSED, struct FTW *walk UNUSED) {
    return remove(path);
}

static inline void fake_root_release(struct fake_root *root) {
    close(root->fd);
    nftw(root->path, fake_root_remove, 8, FTW_DEPTH | FTW_PHYS);
}
