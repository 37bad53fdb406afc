// stress KIND COUNT SECONDS: something that is hard on a recorder, until the time is up.
#include "spin.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static time_t end;

static int has_time(void) {
    return time(NULL) < end;
}

// Each is its own mapping, since none continues the one before. They go on being replaced.
FRAME static void map_code(long count, long rounds_between) {
    int fd = open("/proc/self/exe", O_RDONLY);
    size_t page = (size_t)getpagesize();
    char *area = mmap(NULL, (size_t)count * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < count || has_time(); i++) {
        require(mmap(area + (size_t)(i * 7919 % count) * page, page, PROT_READ | PROT_EXEC,
                     MAP_PRIVATE | MAP_FIXED, fd,
                     (off_t)(i / count % 2 * 2) * (off_t)page) != MAP_FAILED,
                "mmap");
        spin_rounds(i < count ? 0 : rounds_between);
    }
}

FRAME static void *work_now_and_then(void *unused) {
    for (; has_time(); sleep(1))
        spin_rounds(20000);
    return unused;
}

FRAME static void run_threads(long count) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 * 1024);
    while (count-- > 0)
        require(pthread_create(&thread, &attributes, work_now_and_then, NULL) == 0,
                "pthread_create");
    work_now_and_then(NULL);
}

FRAME static void fork_storm(void) {
    while (has_time()) {
        if (fork() == 0)
            _exit(execl("/bin/true", "true", NULL));
        wait(NULL);
    }
}

FRAME static void keep_sleepers(long count) {
    while (count-- > 0)
        if (fork() == 0)
            _exit(prctl(PR_SET_PDEATHSIG, 9) ?: pause());
    puts("ready");
    fflush(stdout);
    while (has_time())
        sleep(1);
}

FRAME static void touch_pages(long count) {
    size_t page = (size_t)getpagesize();
    char *area = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < count || has_time(); i++) {
        *(volatile char *)area = 1;
        madvise(area, page, MADV_DONTNEED);
    }
}

FRAME static void run_bpf(long count) {
    static struct bpf_insn code[1000] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K}, [999] = {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                                  .insn_cnt = 1000,
                                  .prog_name = "multiply"},
                          run;
    char packet[64] = {0};
    for (int i = 1; i < 999; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "MIT";
    run.test.prog_fd = (uint32_t)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof packet;
    run.test.repeat = (uint32_t)count;
    require(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) == 0, "bpf");
}

#define IS(kind) (strcmp(argv[1], kind) == 0)

int main(int argc, char **argv) {
    require(argc == 4, "usage");
    long count = strtol(argv[2], NULL, 10);
    end = time(NULL) + strtol(argv[3], NULL, 10);
    name_thread(argv[1]);
    if (IS("mappings"))
        map_code(count, 1000000);
    if (IS("remapping"))
        map_code(count, 0);
    if (IS("threads"))
        run_threads(count);
    if (IS("forks"))
        fork_storm();
    if (IS("sleepers"))
        keep_sleepers(count);
    if (IS("bpf"))
        run_bpf(count);
    if (IS("faults"))
        touch_pages(count);
    return 0;
}
