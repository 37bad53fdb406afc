// How the kernel identifies a mapped file. On most file systems that is what stat says too. But
// btrfs gives all its subvolumes one device here, and overlayfs may give the file underneath.
#pragma once

#include "core/base/base.h"

struct file_key {
    uint64_t device;
    uint64_t inode;
    uint64_t generation; // 0 if not known.
};

// What tells one version of a file from the next.
struct file_stamp {
    uint64_t size;
    uint64_t modified_ns;
    uint64_t uid;
    struct file_key key; // With the device and inode that stat gives.
};

static inline bool file_stamps_agree(struct file_stamp a, struct file_stamp b) {
    return a.size == b.size && a.modified_ns == b.modified_ns;
}

// Both map the file, and look at what the kernel then says: in perf's mmap record, or in
// /proc/self/maps. The two can differ.
int file_key_as_recorded(int fd, struct file_key *key);
int file_key_as_listed(int proc_fd, int fd, struct file_key *key);
