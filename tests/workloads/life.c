// life KIND [ARGUMENT]...: one way in which processes, threads and their code come and go.
#include "spin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

FRAME static void leaf(const char *comm) {
    name_thread(comm);
    spin(SPIN_MS);
}

FRAME static void fork_child(void) {
    if (fork() == 0) {
        leaf("forked");
        _exit(0);
    }
    wait(NULL);
}

FRAME static void vfork_child(void) {
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (vfork() == 0) {
        leaf("vforked");
        _exit(0);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    wait(NULL);
}

FRAME static void *rename_twice(void *unused) {
    leaf("first-name");
    leaf("second-name");
    return unused;
}

// Waits for its standard input to end, so that a test can start the recorder first.
FRAME static void *outlive_main(void *comm) {
    char byte;
    require(read(STDIN_FILENO, &byte, 1) == 0, "read");
    leaf(comm);
    return NULL;
}

FRAME static void *exec_from_thread(void *argv) {
    leaf("before-exec");
    execv(*(char **)argv, argv);
    return NULL;
}

static void run_thread(void *(*function)(void *), void *argument, int join) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, function, argument) == 0, "pthread_create");
    if (join)
        pthread_join(thread, NULL);
    else
        pthread_exit(NULL);
}

static int copy_file(const char *path, int to) {
    int from = open(path, O_RDONLY);
    require(from >= 0 && sendfile(to, from, NULL, 1 << 30) > 0, path);
    close(from);
    return to;
}

FRAME static void *run_library(const char *path, const char *comm) {
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, path);
    void (*outer)(long) = dlsym(library, "outer");
    name_thread(comm);
    outer(3 * SPIN_MS);
    name_thread("between");
    dlclose(library);
    return outer;
}

// The same inode, with other contents.
static void overwrite(const char *path, const char *source) {
    close(copy_file(source, open(path, O_WRONLY | O_TRUNC)));
}

// As hugepage loaders do: anonymous memory with the same bytes takes the place of the library's
// code.
FRAME static void run_remapped(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, path);
    void (*outer)(long) = dlsym(library, "outer");
    size_t size = (size_t)getpagesize();
    void *page = (void *)((uintptr_t)outer & ~(size - 1)), *copy = memcpy(malloc(size), page, size);
    require(mmap(page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                 0) == page,
            "mmap");
    require(mprotect(memcpy(page, copy, size), size, PROT_READ | PROT_EXEC) == 0, "mprotect");
    name_thread("remapped");
    outer(SPIN_MS);
    _exit(0);
}

#define IS(kind) (strcmp(argv[1], kind) == 0)

int main(int argc, char **argv) {
    require(argc > 1, "usage");
    if (IS("fork"))
        fork_child();
    if (IS("vfork"))
        vfork_child();
    if (IS("rename"))
        run_thread(rename_twice, NULL, 1);
    if (IS("main-exits"))
        run_thread(outlive_main, argv[2], 0);
    if (IS("exec"))
        run_thread(exec_from_thread, argv + 2, 1);
    if (IS("memfd"))
        fexecve(copy_file(argv[2], memfd_create("program", MFD_CLOEXEC)), argv + 2, environ);
    if (IS("reload")) {
        void *first = run_library(argv[2], "first-library");
        require(run_library(argv[3], "second-library") == first, "the same address");
    }
    if (IS("overwrite")) {
        run_library(argv[2], "old-contents");
        overwrite(argv[2], argv[3]);
        run_library(argv[2], "new-contents");
    }
    if (IS("remap"))
        run_remapped(argv[2]);
    return 0;
}
