// The only code that turns a name into a descriptor. Names come from strangers, so it opens regular
// files alone, and for a process only what that has mapped or could open itself.
// Any of these can block on a stuck mount. Each returns a descriptor or -errno.
#pragma once

#include "core/base/io.h"
#include "core/process/access.h"
#include "core/process/file_key.h"

#include <sys/stat.h>

struct mapped_file {
    uint32_t tid; // Any thread of a process that maps it at start..end.
    uint64_t start;
    uint64_t end;
    struct file_key key;
    bool is_recorded; // The key is from an mmap record, and not from /proc.
    const char *path;
};

// Saves opening a file that the caller has open already.
struct locate_shortcut {
    bool (*is_known)(void *context, const struct stat *status);
    void *context;
};

// -EEXIST if the shortcut knew the file.
int locate_mapped_file(int proc_fd, const struct mapped_file *file,
                       struct locate_shortcut shortcut);

// What stat says of the file that the thread has mapped at exactly start..end: its device and
// inode. -ENOENT if there is none. It can block only with that process.
int locate_stat_mapping(int proc_fd, uint32_t tid, uint64_t start, uint64_t end,
                        struct file_key *key);

// Closing any copy of a descriptor waits for its FUSE server, beyond the reach of SIGKILL, and both
// starting a child and exiting close them all. So where FUSE may lie underneath, this replaces *FD
// with a mere handle, or -errno, and returns true.
bool locate_make_safe_to_hold(int proc_fd, int *fd);
int locate_open_handle(int proc_fd, int handle);

// A memfd with a copy of the process's memory. For the vDSO, which is in no file.
int locate_copy_memory(uint32_t pid, uint64_t start, uint64_t end);

// Whom a file is opened for.
struct locate_owner {
    uint32_t tid; // A living thread, or 0.
    uint32_t uid; // As last seen, for when there is none. UINT32_MAX if not known.
    bool is_in_container;
};

struct debug_names {
    const char *path; // Of the module.
    const char *build_id;
    const char *link; // From .gnu_debuglink.
};

// Candidates for a module's debug file. Returns how many it put in FDS.
size_t locate_debug_files(int proc_fd, struct locate_owner owner, struct debug_names names,
                          int fds[IO_MAX_FDS]);

// The process's /tmp. Holding it lets a map written at exit be read.
int locate_temporary_folder(int proc_fd, uint32_t tid);

// Only a regular file of UID or root will do, which UID may read, and which was written since
// NOT_BEFORE_NS (Unix time).
int locate_jit_map(int proc_fd, int folder_fd, uint32_t namespace_pid, uint32_t uid,
                   uint64_t not_before_ns);
