// plugin_host KIND LIBRARY NUMBER: loads chain.c as a library, runs it, and unloads it.
//   file     Unloads at its cue, forks NUMBER idle children, and says "ready" a second time.
//   memfd    The same, with a copy of the library in a memfd that has the library's name.
//   replace  Runs it for NUMBER ms as "loaded". Then mremap moves x86_64 code into its place, which
//            runs twice as long as "moved". Then it exits.
#include "harm.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>

#define RUN_MS 100

// again: dec %rdi; jnz again; ret
static const unsigned char count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};

typedef void entry_point(long);

static void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, path);
    return library;
}

static void *load_from_memfd(const char *path) {
    int file = open(path, O_RDONLY);
    int memory = memfd_create(basename(path), 0);
    require(sendfile(memory, file, NULL, INT_MAX) > 0, "sendfile");
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", memory);
    void *library = load(link);
    close(memory);
    close(file);
    return library;
}

static entry_point *run_library(void *library, long ms) {
    entry_point *outer = (entry_point *)dlsym(library, "outer");
    require(outer != NULL, "dlsym");
    name_thread("loaded");
    outer(ms);
    name_thread("host");
    return outer;
}

static void unload_and_stay(void *library, long children) {
    run_library(library, RUN_MS);
    say_ready();
    await_cue();
    require(dlclose(library) == 0, "dlclose");
    for (long i = 0; i < children; i++)
        if (fork_child())
            idle();
    say_ready();
    idle();
}

static void unload_and_replace(void *library, long ms) {
    // Two pages, in case the code straddles the end of the first.
    size_t bytes = 2 * PAGE_BYTES;
    char *code = map_writable_code(bytes);
    entry_point *outer = run_library(library, ms);
    size_t offset = (uintptr_t)outer % PAGE_BYTES;
    char *place = (char *)outer - offset;
    memcpy(code + offset, count_down, sizeof count_down);
    require(dlclose(library) == 0, "dlclose");
    require(mremap(code, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place, "mremap");
    name_thread("moved");
    for (long long end = thread_time_us() + 2 * ms * 1000; thread_time_us() < end;)
        outer(1000000);
}

int main(int argc, char **argv) {
    require(argc == 4, "usage");
    const char *kind = argv[1];
    void *library = is(kind, "memfd") ? load_from_memfd(argv[2]) : load(argv[2]);
    if (is(kind, "replace"))
        unload_and_replace(library, number(argv[3]));
    else
        unload_and_stay(library, number(argv[3]));
    return 0;
}
