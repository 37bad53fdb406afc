// Names for kernel addresses: /proc/kallsyms, and code that is announced as it comes and goes.
#pragma once

#include "core/symbols/elf_file.h"

struct kernel;

struct kernel_site {
    const char *module; // "[kernel]", "[bpf]" or "[NAME]".
    const char *build_id;
    const char *name; // Empty if unknown.
    uint64_t offset;  // From the symbol. 0 if unknown: the address would give KASLR away.
};

// ROOT_FD is the folder that holds proc/ and sys/. It is borrowed.
struct kernel *kernel_new(int root_fd);
void kernel_free(struct kernel *kernel);
DEFINE_CLEANUP(struct kernel, kernel_free)

// -EPERM if the kernel hides its addresses.
int kernel_load(struct kernel *kernel);
// Loads again if the set of modules has changed.
int kernel_check_modules(struct kernel *kernel);

// Announcements were lost, so code that was announced before has no name until the next load.
void kernel_doubt(struct kernel *kernel);
bool kernel_is_doubted(const struct kernel *kernel);

// A BPF program or trampoline. NAME is NULL when it goes away.
int kernel_announce(struct kernel *kernel, uint64_t address, uint64_t size, const char *name);

// Its strings are valid until the next change.
struct kernel_site kernel_find(const struct kernel *kernel, uint64_t address);
bool kernel_is_core_text(const struct kernel *kernel, uint64_t address);

// Functions whose presence in a call chain says what kind of sample it is.
enum kernel_landmark {
    LANDMARK_SOFTIRQ,       // Real work, even in the idle task.
    LANDMARK_NO_USER_STACK, // The task is exiting, or its old program is gone.
    LANDMARK_SCHEDULER,     // What lies further in is the same for every wait.
};

bool kernel_chain_passes(const struct kernel *kernel, enum kernel_landmark landmark,
                         const uint64_t *chain, size_t length);
