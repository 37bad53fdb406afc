// An ELF file, from opening it to naming and unwinding through its addresses.
#include "core/symbols/demangle.h"
#include "core/symbols/image.h"
#include "core/unwind/walk.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

#define PROBES 128

struct subject {
    int fd;
    struct image_site site;
    int visits;
};

// It is offered as its own debug file.
static size_t find_debug_files(void *context, const char *build_id UNUSED, const char *link UNUSED,
                               int fds[IO_MAX_FDS]) {
    fds[0] = dup(((struct subject *)context)->fd);
    return 1;
}

static bool read_code(void *context, uint64_t offset, void *data, size_t size) {
    return io_pread_all(((struct subject *)context)->fd, data, size, offset) == 0;
}

static struct walk_site visit(void *context, uint64_t address UNUSED, bool is_call UNUSED,
                              bool is_guess UNUSED) {
    struct subject *subject = context;
    return (struct walk_site){subject->visits++ < 2 ? &subject->site.rule : NULL};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint64_t registers[ARCH_MAX_SLOTS];
    static struct demangled demangled;
    CLEANUP(closep) int fd = memfd_create("elf", 0);
    CLEANUP(elf_file_release) struct elf_file file = {0};
    CLEANUP(image_freep) struct image *image = NULL;
    CLEANUP(rulebook_release) struct rulebook book = RULEBOOK_INIT;
    struct subject subject = {fd};
    struct image_source source = {find_debug_files, read_code, &subject};
    REQUIRE(io_write_all(fd, data, size) == 0);
    if (elf_file_open(&file, fd) < 0 || image_load(&file, &source, &image) < 0)
        return 0;
    elf_file_release(&file);
    for (size_t offset = 0; offset < size; offset += size / PROBES + 1) {
        if (image_describe(image, &source, offset, offset % 2, &book, &subject.site) < 0)
            continue;
        REQUIRE(demangle(subject.site.name, &demangled));
        subject.visits = 0;
        if (subject.site.truncation == TRUNCATION_NONE)
            walk_stack(&(struct walker){&book, visit, &subject},
                       &(struct walk_sample){image_arch(image), registers, data, size});
    }
    return 0;
}
