// The files that processes have mapped for execution. Each is opened when it is first mapped, while
// that is still possible, and closed soon after its last mapping, since it keeps its mount busy.
#pragma once

#include "core/base/hash.h"
#include "core/process/locate.h"
#include "core/process/procfs.h"
#include "core/symbols/elf_file.h"
#include "daemon/base/opener.h"
#include "daemon/recorder/tracking/blame.h"
#include "daemon/resolver/protocol.h"

#include <stdatomic.h>

struct files;

struct file {
    struct files *files;
    uint64_t id; // Never reused.
    atomic_int users;

    // The pipeline's.
    struct blame blame;
    struct build_id build_id;
    uint64_t chunk_serial;
    uint32_t chunk_row;

    // Under the table's lock.
    int fd;
    bool is_handle; // It has to be opened to be read.
    struct job *opening;
    struct file_stamp stamp;
    uint32_t user_tid; // The newest mapping, whose process is the likeliest to be alive.
    uint64_t start;
    uint64_t end;
    bool is_just_mapped;
    uint64_t tried_ns;
    uint64_t idle_ns;
    bool is_installed;
    bool replaced; // New mappings of this inode have other contents.
    UT_hash_handle hh;
    struct file *prev;
    struct file *next;

    // The path is part of the key, so that a bind mount is not kept busy for another's sake.
    struct file_key key;
    char path[];
};

// NUDGE_FD is a timerfd, set when a file is new, so that it is read before it can be overwritten.
struct files *files_new(struct opener *opener, int proc_fd, int nudge_fd);
// After the opener has stopped.
void files_free(struct files *files);

// The owner for a range with this mapping: OWNER_ANONYMOUS, OWNER_UNKNOWN or a counted file.
// Any thread may call this, and it does not block.
uint64_t files_acquire(struct files *files, const struct mapped_file *mapping, bool is_just_mapped);
void files_count_owner(uint64_t owner, int change);

static inline struct file *file_of_owner(uint64_t owner) {
    return owner < OWNER_FIRST_FILE ? NULL : (struct file *)(uintptr_t)owner;
}

// A descriptor, valid until files_sweep, whose contents are those that a sample saw at TIME_NS.
// If the file is not open, tries through MAPPING, of which it uses the process and the range.
int files_borrow(struct file *file, struct mapped_file mapping, uint64_t time_ns,
                 uint64_t deadline_ns, struct file_stamp *stamp);

void files_sweep(struct files *files, uint64_t time_ns);
