#include "daemon/resolver/arena.h"

#include <fcntl.h>
#include <sys/mman.h>

#define TRIM_INTERVAL_NS (5 * NS_PER_SEC)

int arena_open(struct arena *arena) {
    *arena = (struct arena){.lock = PTHREAD_MUTEX_INITIALIZER};
    arena->fd = memfd_create("profd-samples", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (arena->fd < 0 || ftruncate(arena->fd, ARENA_BYTES) < 0)
        return last_error();
    void *data =
        mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, arena->fd, 0);
    if (data == MAP_FAILED)
        return last_error();
    arena->data = data;
    // Other processes' stacks don't belong in a core dump of ours.
    (void)madvise(data, ARENA_BYTES, MADV_DONTDUMP);
    return fcntl(arena->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0 ? last_error() : 0;
}

void arena_release(struct arena *arena) {
    if (arena->data)
        munmap(TAKE(arena->data), ARENA_BYTES);
    closep(&arena->fd);
}

int arena_take(struct arena *arena) {
    LOCKED(&arena->lock);
    bool *vacant = memchr(arena->taken, false, sizeof arena->taken);
    if (!vacant)
        return -ENOBUFS;
    size_t block = (size_t)(vacant - arena->taken);
    *vacant = true;
    arena->recent = MAX(arena->recent, block + 1);
    arena->touched = MAX(arena->touched, block + 1);
    return (int)block;
}

void arena_give_back(struct arena *arena, int block) {
    LOCKED(&arena->lock);
    arena->taken[block] = false;
}

void arena_trim(struct arena *arena, uint64_t time_ns) {
    LOCKED(&arena->lock);
    if (time_ns - arena->trimmed_ns < TRIM_INTERVAL_NS)
        return;
    size_t touched = arena->recent;
    for (size_t block = arena->recent; block < arena->touched; block++) {
        if (arena->taken[block])
            touched = block + 1;
        else
            (void)madvise(arena->data + block * ARENA_BLOCK_BYTES, ARENA_BLOCK_BYTES, MADV_REMOVE);
    }
    arena->touched = touched;
    arena->recent = 0;
    arena->trimmed_ns = time_ns;
}
