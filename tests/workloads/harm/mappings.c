// mappings KIND COUNT [CHILDREN]: makes executable mappings.
//   unmapped    COUNT at fresh addresses, each unmapped at once. Then it forks.
//   live        COUNT that stay. Then it forks.
//   files       Each of a new memfd. A quarter of the first COUNT stay.
//   long-paths  Of one file with a path of almost 4,000 bytes, as fast as it can.
#include "harm.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define FREE_ADDRESSES 0x200000000000
#define ANONYMOUS (-1)
#define LONG_PATH_FOLDERS 15

// A page of its own, with a gap after it so that the kernel can't merge it with the next.
static void *map_fresh_page(int fd) {
    static char *next = (char *)FREE_ADDRESSES;
    int flags = fd == ANONYMOUS ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE;
    void *page = mmap(next, PAGE_BYTES, PROT_READ | PROT_EXEC, flags, fd, 0);
    require(page != MAP_FAILED, "mmap");
    next += 2 * PAGE_BYTES;
    return page;
}

// Lets a recorder keep up, so that it learns of every mapping.
static void pace(long done) {
    if (done % 100 == 0)
        usleep(1500);
}

static void map_pages(long count, bool keep) {
    for (long i = 0; i < count; i++) {
        void *page = map_fresh_page(ANONYMOUS);
        if (!keep)
            munmap(page, PAGE_BYTES);
        pace(i);
    }
}

// Each child maps a page, so that its mappings differ from its parent's.
static void fork_lasting_children(long count) {
    int mapped[2];
    require(pipe(mapped) == 0, "pipe");
    for (char byte = 0; count > 0; count--) {
        if (fork_child()) {
            map_fresh_page(ANONYMOUS);
            require(write(mapped[1], &byte, 1) == 1, "write");
            idle();
        }
        require(read(mapped[0], &byte, 1) == 1, "read");
    }
}

static void map_and_fork(long count, long children, bool keep) {
    map_pages(count, keep);
    fork_lasting_children(children);
    say_ready();
    for (;;) {
        map_pages(1000, false);
        if (fork_child()) {
            map_fresh_page(ANONYMOUS);
            _exit(0);
        }
        wait(NULL);
    }
}

static void map_files(long count) {
    for (long i = 0;; i++) {
        int fd = memfd_create("code", 0);
        require(fd >= 0, "memfd_create");
        void *page = map_fresh_page(fd);
        close(fd);
        if (i >= count || i % 4 != 0)
            munmap(page, PAGE_BYTES);
        if (i == count)
            say_ready();
        pace(i);
    }
}

static void map_long_paths(long count) {
    char name[256] = {0};
    memset(name, 'x', sizeof name - 1);
    for (int i = 0; i < LONG_PATH_FOLDERS; i++) {
        require(mkdir(name, 0755) == 0, "mkdir");
        require(chdir(name) == 0, "chdir");
    }
    int fd = open("code", O_RDWR | O_CREAT, 0755);
    require(fd >= 0, "open");
    for (long i = 0;; i++) {
        munmap(map_fresh_page(fd), PAGE_BYTES);
        if (i == count)
            say_ready();
    }
}

int main(int argc, char **argv) {
    require(argc >= 3, "usage");
    const char *kind = argv[1];
    long count = number(argv[2]);
    if (is(kind, "files"))
        map_files(count);
    else if (is(kind, "long-paths"))
        map_long_paths(count);
    else if (argc == 4)
        map_and_fork(count, number(argv[3]), is(kind, "live"));
    return 1;
}
