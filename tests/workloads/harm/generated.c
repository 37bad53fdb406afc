// generated KIND ...: runs generated x86_64 code that calls back into C, as a JIT compiler would.
//   workers COUNT LINES NAME  COUNT nearly idle processes. The perf map of each has LINES lines of
//                             other code, and then calls theirs NAME. With 0 lines it has no map.
//   long-names MILLISECONDS   Deep stacks of functions whose names are 4,000 random bytes.
#include "harm.h"

#define SLOT_BYTES 16L
#define CHAINS 30
#define CHAIN_FRAMES 100
#define LONG_NAME_BYTES 4000
#define FIRST_RUN_MS 25 // Long enough to be sampled at the default rate.
#define LATER_RUN_MS 3

typedef void generated_function(void (*callback)(long), long ms);

// push %rbp; mov %rsp,%rbp; xchg %rdi,%rsi; call *%rsi; pop %rbp; ret
static const unsigned char calls_back[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x87,
                                           0xfe, 0xff, 0xd6, 0x5d, 0xc3};
// push %rbp; mov %rsp,%rbp; call NEXT_SLOT; pop %rbp; ret
static const unsigned char calls_next[] = {0x55, 0x48, 0x89, 0xe5, 0xe8, 7, 0, 0, 0, 0x5d, 0xc3};

FRAME static void callback(long ms) {
    spin(ms);
}

static void run(void *code, long ms) {
    ((generated_function *)code)(callback, ms);
}

static FILE *create_map(void) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    require(map != NULL, path);
    return map;
}

static void describe(FILE *map, const void *code, const char *name) {
    fprintf(map, "%lx %lx %s\n", (unsigned long)code, SLOT_BYTES, name);
}

static void write_large_map(long lines, const void *code, const char *name) {
    FILE *map = create_map();
    for (long i = 0; i < lines; i++)
        fprintf(map, "%lx 40 JS:*handler%ld /srv/shop/node_modules/lib/index.js:1\n",
                0x10000000 + i * 0x40, i);
    describe(map, code, name);
    require(fclose(map) == 0, "fclose");
}

static void *start_worker(long lines, const char *name) {
    void *code = map_writable_code(PAGE_BYTES);
    memcpy(code, calls_back, sizeof calls_back);
    if (lines > 0)
        write_large_map(lines, code, name);
    run(code, FIRST_RUN_MS);
    return code;
}

// However many workers there are, together they want less than a third of a CPU.
static _Noreturn void keep_working(void *code, long workers) {
    for (;;) {
        usleep((useconds_t)workers * 10000);
        run(code, LATER_RUN_MS);
    }
}

static void run_workers(long count, long lines, const char *name) {
    int started[2];
    char byte = 0;
    require(pipe(started) == 0, "pipe");
    for (long i = 0; i < count; i++)
        if (fork_child()) {
            void *code = start_worker(lines, name);
            require(write(started[1], &byte, 1) == 1, "write");
            keep_working(code, count);
        }
    for (long i = 0; i < count; i++)
        require(read(started[0], &byte, 1) == 1, "read");
    say_ready();
    idle();
}

static unsigned char *generate_chains(uint64_t *random) {
    unsigned char *code = map_writable_code(CHAINS * CHAIN_FRAMES * SLOT_BYTES);
    FILE *map = create_map();
    for (int i = 0; i < CHAINS * CHAIN_FRAMES; i++) {
        unsigned char *slot = code + i * SLOT_BYTES;
        if ((i + 1) % CHAIN_FRAMES == 0)
            memcpy(slot, calls_back, sizeof calls_back);
        else
            memcpy(slot, calls_next, sizeof calls_next);
        char name[LONG_NAME_BYTES + 1] = {0};
        for (int at = 0; at < LONG_NAME_BYTES; at++)
            name[at] = (char)('g' + next_random(random) % 20);
        describe(map, slot, name);
    }
    require(fclose(map) == 0, "fclose");
    return code;
}

static void run_long_names(long ms) {
    uint64_t random = 1;
    unsigned char *code = generate_chains(&random);
    for (long done_ms = 0;; done_ms++) {
        run(code + next_random(&random) % CHAINS * CHAIN_FRAMES * SLOT_BYTES, 1);
        if (done_ms == ms)
            say_ready();
    }
}

int main(int argc, char **argv) {
    if (argc == 5 && is(argv[1], "workers"))
        run_workers(number(argv[2]), number(argv[3]), argv[4]);
    else if (argc == 3 && is(argv[1], "long-names"))
        run_long_names(number(argv[2]));
    return 1;
}
