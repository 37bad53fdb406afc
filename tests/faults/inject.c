// Linked into a copy of a program, this fails the Nth allocation or the Nth write, in libraries
// too. The test steers it through the file PROGRAM.faults, which the resolver shares.
#include "core/base/base.h"

#include <fcntl.h>
#include <grp.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum fault {
    FAULT_NONE,
    FAULT_ALLOCATION,
    FAULT_WRITE
};

static struct plan {
    _Atomic int64_t fault;
    _Atomic int64_t first; // Calls are counted from 1.
    _Atomic int64_t last;
    _Atomic int64_t calls;
} * plan;

__attribute__((constructor)) static void map_plan(void) {
    char program[PATH_MAX] = "", path[PATH_MAX + 8];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        abort();
    snprintf(path, sizeof path, "%s.faults", program);
    CLEANUP(closep) int fd = open(path, O_RDWR | O_CLOEXEC);
    void *page = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        abort();
    // glibc 2.36 crashes or exits if memory runs out while it loads its name services.
    (void)getgrnam("no-such-group");
    plan = page;
}

static bool is_due(enum fault fault) {
    if (!plan || plan->fault != fault)
        return false;
    int64_t call = ++plan->calls;
    if (call < plan->first || call > plan->last)
        return false;
    errno = fault == FAULT_ALLOCATION ? ENOMEM : ENOSPC;
    return true;
}

// glibc's own allocator, which it exports under these names too.
void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t size) __asm__("__libc_realloc");

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void *malloc(size_t size) {
    return is_due(FAULT_ALLOCATION) ? NULL : real_malloc(size);
}

void *calloc(size_t count, size_t size) {
    return is_due(FAULT_ALLOCATION) ? NULL : real_calloc(count, size);
}

void *realloc(void *old, size_t size) {
    return size > 0 && is_due(FAULT_ALLOCATION) ? NULL : real_realloc(old, size);
}

// Files and memfds run out of room. The log is spared, since the test reads it.
static bool is_write_due(int fd) {
    struct stat status;
    return fd > STDERR_FILENO && plan && plan->fault == FAULT_WRITE && fstat(fd, &status) == 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) && is_due(FAULT_WRITE);
}

// Large writes come out short, so that a failure can leave half of one behind.
static size_t shorten(size_t size) {
    return plan && plan->fault == FAULT_WRITE && size > KIB ? size / 2 : size;
}

ssize_t write(int fd, const void *data, size_t size) {
    return is_write_due(fd) ? -1 : syscall(SYS_write, fd, data, shorten(size));
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    return is_write_due(fd) ? -1 : syscall(SYS_pwrite64, fd, data, shorten(size), offset);
}

int ftruncate(int fd, off_t size) {
    return is_write_due(fd) ? -1 : (int)syscall(SYS_ftruncate, fd, size);
}

// No test here outlives the page cache, and real syncs would take most of a sweep's time.
int fsync(int fd) {
    return is_write_due(fd) ? -1 : 0;
}

int fdatasync(int fd) {
    return fsync(fd);
}

int renameat2(int old_fd, const char *old, int new_fd, const char *new, unsigned flags) {
    return is_write_due(new_fd) ? -1 : (int)syscall(SYS_renameat2, old_fd, old, new_fd, new, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
