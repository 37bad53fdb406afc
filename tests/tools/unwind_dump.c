// unwind_dump MACHINE WORD_BYTES DUMP [START END OFFSET PATH]...
// Prints the stack in DUMP, outermost first. DUMP holds the registers as perf would give them, and
// then the stack from sp on.
#include "tests/tools/offline.h"

#include <fcntl.h>

static uint64_t number(const char *text) {
    return strtoull(text, NULL, 0);
}

int main(int argc, char **argv) {
    CLEANUP(buffer_release) struct buffer dump = {0};
    const struct arch *arch =
        argc > 3 ? arch_for_elf((unsigned)number(argv[1]), (unsigned)number(argv[2])) : NULL;
    if (!arch || buffer_read_file(&dump, AT_FDCWD, argv[3], MIB) < 0)
        return 2;
    struct offline *offline = offline_new();
    for (int i = 4; i + 3 < argc; i += 4)
        offline_map(offline, number(argv[i]), number(argv[i + 1]), number(argv[i + 2]),
                    argv[i + 3]);
    size_t register_bytes = (size_t)__builtin_popcountll(arch->perf_mask) * sizeof(uint64_t);
    struct walk_sample sample = {arch, (void *)dump.data, dump.data + register_bytes,
                                 dump.size - register_bytes};
    fputs(chunk_truncation_name(offline_walk(offline, &sample)), stdout);
    while (offline->depth > 0)
        printf(";%s", offline->frames[--offline->depth].name);
    putchar('\n');
    offline_free(offline);
    return 0;
}
