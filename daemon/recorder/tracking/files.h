// The files that processes have mapped for execution. Each is opened when it is first mapped, while
// that is still possible, and closed soon after its last mapping, since it keeps its mount busy.
// Each is charged to the tenant that mapped it first.
//
// Mappings share an entry only if they are surely of one file. Where the kernel's key does not
// prove that, as on btrfs, a mapping gets an entry of its own, which may turn out to have a twin.
#pragma once

#include "core/base/hash.h"
#include "core/process/locate.h"
#include "core/process/ranges.h"
#include "core/symbols/elf_file.h"
#include "daemon/recorder/tracking/blame.h"
#include "daemon/recorder/tracking/tenants.h"

#include <stdatomic.h>

struct files;

struct file {
    // Fixed.
    struct files *files;
    struct tenant *tenant;
    uint64_t id; // Never reused.
    bool is_recorded;

    atomic_int users;
    _Atomic(struct file *) twin; // The entry that stands for this one, once that is known.

    // The pipeline's.
    struct blame blame;
    struct build_id build_id;
    uint64_t audit;   // The last that has met it.
    bool is_unmapped; // By some process that is still believed to have it.

    // Under the table's lock.
    int fd;
    bool is_handle; // It has to be opened to be read.
    bool is_opening;
    bool is_over_budget; // It is open only until the next sweep.
    bool is_installed;
    bool is_replaced; // New mappings of this inode have other contents.
    struct file_stamp stamp;
    uint32_t user_tid; // The newest mapping, whose process is the likeliest to be alive.
    uint64_t start;
    uint64_t end;
    uint64_t tried_ns;
    uint64_t idle_ns;
    UT_hash_handle hh;
    struct file *prev;
    struct file *next;

    // Together, what the table finds it by. The path is there so that a bind mount is not kept
    // busy for another's sake.
    uint64_t volume; // The device that stat gives, or 0 if that is the key's. Under the lock.
    struct file_key key;
    char path[];
};

// NUDGE_FD is a timerfd, set when a file is new, so that it is read before it can be overwritten.
struct files *files_new(struct opener *opener, int proc_fd, int nudge_fd);
// After the opener has stopped.
void files_free(struct files *files);

struct file_use {
    struct mapped_file mapping;
    uint64_t stat_device; // 0 if not known.
    struct tenant *tenant;
    uint32_t pid;
    bool is_greedy; // As in struct claim.
};

// Gives the owner for a range with this mapping: OWNER_ANONYMOUS, OWNER_UNKNOWN or a counted file.
// -EDQUOT if the tenant has no room for it. Any thread may call this, and it does not block.
int files_acquire(struct files *files, const struct file_use *use, uint64_t *owner);
void files_count_owner(uint64_t owner, int change);
// Whether it would help files_acquire to be told `stat_device`.
bool files_need_stat(const struct mapped_file *mapping);

// The file, or its twin, or NULL.
static inline struct file *file_of_owner(uint64_t owner) {
    if (owner < OWNER_FIRST_FILE)
        return NULL;
    struct file *file = (struct file *)(uintptr_t)owner;
    struct file *twin = file->twin;
    return twin ? twin : file;
}

// The rest is for the pipeline's thread.

struct borrowed_file {
    int fd; // Valid until files_sweep.
    bool is_handle;
    struct file_stamp stamp;
};

struct borrower {
    const struct tenant *tenant;
    uint32_t tid; // If the file is not open, it is tried through this mapping.
    struct range range;
    uint64_t time_ns; // The contents must be those that a sample saw then.
    uint64_t deadline_ns;
};

int files_borrow(struct file *file, struct borrower borrower, struct borrowed_file *borrowed);

// Whether our descriptor could be all that keeps a mount busy or a deleted file's blocks in use.
// If so, gives the inode that stat has for it.
bool files_may_pin(struct file *file, uint64_t *inode);

// Closes and frees what is no longer used.
void files_sweep(struct files *files, uint64_t time_ns);
