// The only code that turns a name into a descriptor. Names come from strangers, so it opens regular
// files alone, inside the process's own root, and checks that they are what they should be.
// Any of these can block on a stuck mount. Each returns a descriptor or -errno.
#pragma once

#include "core/base/io.h"

#include <sys/stat.h>

// A file as the kernel's mmap record, or /proc/PID/maps, identifies it.
struct file_key {
    uint64_t device;
    uint64_t inode;
    uint64_t generation; // 0 if not known.
};

struct mapped_file {
    uint32_t pid; // Any thread of a process that maps it at start..end.
    uint64_t start;
    uint64_t end;
    struct file_key key;
    const char *path;
};

int locate_mapped_file(int proc_fd, const struct mapped_file *file);

// Closing any copy of a descriptor waits for its FUSE server, beyond the reach of SIGKILL, and both
// starting a child and exiting close them all. So where FUSE may lie underneath, this replaces *FD
// with a mere handle, or -errno, and returns true.
bool locate_make_safe_to_hold(int proc_fd, int *fd);
int locate_open_handle(int proc_fd, int handle);

// A memfd with a copy of the process's memory. For the vDSO, which is in no file.
int locate_copy_memory(uint32_t pid, uint64_t start, uint64_t end);

// Candidates for the debug file of the module at PATH. Returns how many it put in FDS.
size_t locate_debug_files(int proc_fd, uint32_t pid, const char *path, const char *build_id,
                          const char *link, int fds[IO_MAX_FDS]);

// The process's /tmp. Holding it lets a map written at exit be read.
int locate_temporary_folder(int proc_fd, uint32_t pid);

// Only a regular file of UID or root, written since NOT_BEFORE_NS (Unix time), will do.
int locate_jit_map(int proc_fd, int folder_fd, uint32_t namespace_pid, uint32_t uid,
                   uint64_t not_before_ns);
