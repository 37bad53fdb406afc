#include "tests/tools/offline.h"

#include <fcntl.h>

struct mapped {
    int fd;
    struct image *image;
};

static size_t find_no_debug_files(void *context UNUSED, const char *build_id UNUSED,
                                  const char *link UNUSED, int fds[IO_MAX_FDS] UNUSED) {
    return 0;
}

static bool read_code(void *context, uint64_t offset, void *data, size_t size) {
    return io_pread_all(((struct mapped *)context)->fd, data, size, offset) == 0;
}

static void free_mapped(uint64_t owner, int change) {
    struct mapped *mapped = (struct mapped *)(uintptr_t)owner;
    if (change > 0)
        return;
    image_free(mapped->image);
    close(mapped->fd);
    free(mapped);
}

struct offline *offline_new(void) {
    struct offline *offline = calloc(1, sizeof *offline);
    if (!offline)
        abort();
    offline->ranges.count_owner = free_mapped;
    offline->book = RULEBOOK_INIT;
    return offline;
}

void offline_free(struct offline *offline) {
    ranges_release(&offline->ranges);
    rulebook_release(&offline->book);
    free(offline);
}

void offline_map(struct offline *offline, uint64_t start, uint64_t end, uint64_t offset,
                 const char *path) {
    CLEANUP(elf_file_release) struct elf_file file = {0};
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || ranges_find_overlap(&offline->ranges, start, end) || elf_file_open(&file, fd) < 0)
        return;
    struct mapped *mapped = malloc(sizeof *mapped);
    if (!mapped)
        abort();
    mapped->fd = take_fd(&fd);
    if (image_load(&file, &(struct image_source){find_no_debug_files, read_code, mapped},
                   &mapped->image) < 0 ||
        ranges_insert(&offline->ranges, (struct range){start, end, offset, (uintptr_t)mapped}) < 0)
        abort();
}

static struct walk_site visit(void *context, uint64_t address, bool is_call, bool is_guess UNUSED) {
    struct offline *offline = context;
    struct image_site *site = &offline->site;
    const struct range *range = ranges_find(&offline->ranges, address);
    struct mapped *mapped = range ? (struct mapped *)(uintptr_t)range->owner : NULL;
    *site = (struct image_site){.name = "", .truncation = TRUNCATION_NO_MAPPING};
    if (mapped &&
        image_describe(mapped->image, &(struct image_source){NULL, read_code, mapped},
                       address - range->start + range->offset, is_call, &offline->book, site) < 0)
        abort();
    bool has_rule = site->truncation == TRUNCATION_NONE;
    offline->frames[offline->depth++] =
        (struct offline_frame){address + is_call, site->name,
                               has_rule && !(site->rule.flags & (RULE_GUESS | RULE_INFERRED))};
    return (struct walk_site){has_rule ? &site->rule : NULL, site->truncation};
}

enum truncation offline_walk(struct offline *offline, const struct walk_sample *sample) {
    offline->depth = 0;
    return walk_stack(&(struct walker){&offline->book, visit, offline}, sample);
}
