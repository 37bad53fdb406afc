// jit COMM STYLE: runs generated x86_64 code that calls back into C, and describes it in a perf
// map.
#include "spin.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};

static char path[64];

FRAME static void leaf(void) {
    spin(4 * SPIN_MS);
}

static void describe(const char *file, const char *prefix, void *address, const char *name) {
    FILE *map = fopen(file, "a");
    require(map != NULL, file);
    fprintf(map, "%s%lx %s%zx %s\n", prefix, (unsigned long)address, prefix, sizeof code, name);
    fclose(map);
}

#define IS(style) (strcmp(argv[2], style) == 0)

static void write_early(char **argv, void *address) {
    char other[80];
    snprintf(other, sizeof other, "%s.other", path);
    if (IS("overlap"))
        describe(path, "", (char *)address - 2, "replaced");
    if (IS("huge")) {
        describe(path, "", address, "replaced");
        require(truncate(path, 1LL << 40) == 0, "truncate");
    }
    if (IS("fifo"))
        require(mkfifo(path, 0644) == 0, "mkfifo");
    else if (IS("symlink") || IS("hardlink"))
        describe(other, "", address, "stolen");
    else if (!IS("late") && !IS("huge"))
        describe(path, IS("0x") ? "0x" : "", address, "generated code");
    if (IS("symlink") || IS("hardlink"))
        require((IS("symlink") ? symlink : link)(other, path) == 0, "link");
    if (IS("foreign"))
        require(chown(path, 12345, 12345) == 0, "chown");
    if (IS("stale"))
        require(utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0,
                "utimensat");
}

int main(int argc, char **argv) {
    require(argc == 3, "usage");
    name_thread(argv[1]);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    void *address =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(address != MAP_FAILED, "mmap");
    memcpy(address, code, sizeof code);
    write_early(argv, address);
    ((void (*)(void (*)(void)))address)(leaf);
    if (IS("late")) {
        sleep(1);
        describe(path, "", address, "generated code");
    }
    return 0;
}
