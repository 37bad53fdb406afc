#include "core/unwind/roots.h"

static const struct roots_frame *from_root(const struct roots_trail *trail, size_t distance) {
    return &trail->frames[(trail->depth - 1 - distance) % ARRAY_SIZE(trail->frames)];
}

// glibc hands over to the program within two frames: clone and start_thread, or after the program's
// own _start the two others. A third frame of its own could be a function with many callers.
void roots_learn(struct roots *roots, const struct roots_trail *trail) {
    bool is_thread = from_root(trail, 0)->in_glibc;
    size_t length = 1, longest = ROOTS_PATH_LENGTH - is_thread;
    while (length < MIN(trail->depth, longest) && from_root(trail, length)->in_glibc)
        length++;
    if (length == 1 || length == trail->depth || from_root(trail, length)->in_glibc)
        return;
    for (size_t i = 0; i <= length; i++)
        if (from_root(trail, i)->is_signal)
            return;
    struct roots_path *path = is_thread ? &roots->thread : &roots->process;
    *path = (struct roots_path){.slot = from_root(trail, length - 1)->slot};
    for (size_t i = 0; i < length; i++)
        path->pcs[i] = from_root(trail, length - 1 - i)->pc;
}

static const uint64_t *beyond(const struct roots_path *path, uint64_t pc) {
    for (const uint64_t *known = path->pcs; *known != 0; known++)
        if (*known == pc)
            return known + 1;
    return NULL;
}

const uint64_t *roots_find(const struct roots *roots, uint64_t pc, uint64_t slot) {
    // Only the main thread's stack is never put to another use.
    if (slot != 0 && slot == roots->process.slot)
        return roots->process.pcs;
    return beyond(&roots->process, pc) ?: beyond(&roots->thread, pc);
}
