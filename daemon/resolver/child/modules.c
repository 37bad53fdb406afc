#include "daemon/resolver/child/modules.h"

#include "core/base/hash.h"
#include "core/symbols/demangle.h"

#include <malloc.h>

// Images past the first limit go when they have been idle for a while, and past the second at once.
#define RESIDENT_IMAGE_BYTES (6 * MIB)
#define MAX_IMAGE_BYTES (384 * MIB)
#define IDLE_IMAGE_NS (60 * NS_PER_SEC)
#define MAX_MODULES 65536
#define MAX_RULES 32768
#define MAX_NAME_BYTES (32 * MIB)
#define MAX_OPEN_FDS 128
// Three quarters of a power of two, which is as full as a table's index gets.
#define SITES_PER_8_CPUS 96000
#define MAX_SITES (8 * SITES_PER_8_CPUS)

// Anyone can copy a build id, so a file is another's twin only if its owner and age agree too.
struct contents {
    struct build_id build_id;
    struct file_stamp stamp;
};

struct cached_image {
    struct contents contents;
    struct image *image;
    uint32_t id;
    uint64_t used_ns;
    struct cached_image *prev, *next;
};

// What an image needs while it reads a file.
struct reading {
    struct modules *modules;
    struct module *module;
    uint64_t address;
    bool failed;
};

void modules_init(struct modules *modules, const struct channel *channel, long cpus) {
    *modules = (struct modules){
        .channel = channel,
        .modules = TABLE_KEYED(struct module, image),
        .sites = TABLE_KEYED(struct site, rule),
        .book = RULEBOOK_INIT,
        .max_sites = (uint32_t)MIN(howmany(MAX(cpus, 1), 8) * SITES_PER_8_CPUS, MAX_SITES),
        .open_fds = TABLE_OF(uint32_t),
    };
}

const char *module_build_id(const struct module *module) {
    return module->image->contents.build_id.hex;
}

const struct arch *module_arch(const struct module *module) {
    return image_arch(module->image->image);
}

bool module_is_glibc(const struct module *module) {
    return image_is_glibc(module->image->image);
}

static void close_fds(struct modules *modules) {
    for (uint32_t i = 0; i < modules->open_fds.count; i++) {
        struct module *module =
            table_row(&modules->modules, *(uint32_t *)table_row(&modules->open_fds, i));
        closep(&module->fd);
        module->asked = false;
    }
    table_clear(&modules->open_fds);
}

static int ask_fd(struct reading *reading, struct file_stamp *stamp) {
    struct modules *modules = reading->modules;
    struct module *module = reading->module;
    if (modules->open_fds.count == MAX_OPEN_FDS)
        close_fds(modules);
    module->asked = true;
    module->fd = channel_ask_file(modules->channel, MESSAGE_FILE, reading->address, stamp);
    uint32_t row = (uint32_t)(module - (struct module *)modules->modules.rows);
    if (module->fd >= 0)
        channel_must(table_append(&modules->open_fds, &row));
    return module->fd;
}

static bool read_code(void *context, uint64_t offset, void *data, size_t size) {
    struct reading *reading = context;
    struct module *module = reading->module;
    struct file_stamp stamp;
    if (!module->asked && ask_fd(reading, &stamp) >= 0 &&
        !file_stamps_agree(stamp, module->image->contents.stamp))
        closep(&module->fd);
    reading->failed |= module->fd < 0;
    return module->fd >= 0 && io_pread_all(module->fd, data, size, offset) == 0;
}

static size_t find_debug_files(void *context, const char *build_id, const char *link,
                               int fds[IO_MAX_FDS]) {
    const struct reading *reading = context;
    return channel_ask_debug_files(reading->modules->channel, reading->address, build_id, link,
                                   fds);
}

// The file could have been overwritten while it was read. The daemon looks at it again for us.
static bool is_unchanged(const struct reading *reading, struct file_stamp before) {
    struct file_stamp after;
    CLEANUP(closep)
    int fd = channel_ask_file(reading->modules->channel, MESSAGE_FILE, reading->address, &after);
    return fd >= 0 && file_stamps_agree(before, after);
}

static struct cached_image *load_image(struct reading *reading, const struct elf_file *file,
                                       const struct contents *contents) {
    struct modules *modules = reading->modules;
    CLEANUP(image_freep) struct image *image = NULL;
    channel_must(
        image_load(file, &(struct image_source){find_debug_files, read_code, reading}, &image));
    if (!is_unchanged(reading, contents->stamp))
        return NULL;
    struct cached_image *cached = calloc(1, sizeof *cached);
    channel_must(cached ? 0 : -ENOMEM);
    memcpy(&cached->contents, contents, sizeof *contents);
    cached->image = TAKE(image);
    cached->id = ++modules->image_ids;
    modules->image_bytes += image_memory_bytes(cached->image);
    DL_PREPEND(modules->images, cached);
    return cached;
}

static void attach_image(struct reading *reading) {
    CLEANUP(elf_file_release) struct elf_file file = {0};
    struct module *module = reading->module;
    struct contents contents;
    memset(&contents, 0, sizeof contents);
    if (ask_fd(reading, &contents.stamp) < 0)
        return;
    if (elf_file_open(&file, module->fd) < 0) {
        module->is_not_elf = true;
        return;
    }
    contents.build_id = elf_file_build_id(&file);
    if (*contents.build_id.hex)
        contents.stamp.key = (struct file_key){0};
    DL_FOREACH (reading->modules->images, module->image)
        if (memcmp(&module->image->contents.stamp, &contents.stamp, sizeof contents.stamp) == 0 &&
            streq(module->image->contents.build_id.hex, contents.build_id.hex))
            return;
    module->image = load_image(reading, &file, &contents);
}

struct module *modules_find(struct modules *modules, uint64_t file_id, uint64_t address) {
    int row = channel_must(table_intern(&modules->modules, &(struct module){.file_id = file_id}));
    struct module *module = table_row(&modules->modules, (uint32_t)row);
    if (module->batch == modules->batch)
        return module;
    *module = (struct module){file_id, module->image, module->is_not_elf, modules->batch, -1};
    if (!module->image && !module->is_not_elf) {
        channel_begin_risk(modules->channel, address);
        attach_image(&(struct reading){modules, module, address});
        channel_end_risk(modules->channel);
    }
    if (module->image) {
        module->image->used_ns = modules->time_ns;
        DL_DELETE(modules->images, module->image);
        DL_PREPEND(modules->images, module->image);
    }
    return module;
}

struct site *modules_find_site(struct modules *modules, struct module *module, uint64_t address,
                               uint64_t offset, bool is_call) {
    struct site site = {offset, module->image->id, is_call};
    int row = table_find(&modules->sites, &site);
    if (row >= 0)
        return table_row(&modules->sites, (uint32_t)row);

    struct reading reading = {modules, module, address};
    struct image_site found;
    struct demangled demangled;
    channel_begin_risk(modules->channel, address);
    channel_must(image_describe(module->image->image,
                                &(struct image_source){NULL, read_code, &reading}, offset, is_call,
                                &modules->book, &found));
    site.name =
        (uint32_t)channel_must(strings_intern(&modules->names, demangle(found.name, &demangled)));
    channel_end_risk(modules->channel);
    site.rule = found.truncation != TRUNCATION_NONE
                    ? -(int32_t)found.truncation
                    : channel_must(table_intern(&modules->book.rules, &found.rule));
    // What the code would have proven may be learnt another time.
    bool is_final = !reading.failed || site.rule >= 0;
    row = is_final ? table_intern(&modules->sites, &site) : table_append(&modules->sites, &site);
    return table_row(&modules->sites, (uint32_t)channel_must(row));
}

void modules_begin_batch(struct modules *modules, uint64_t time_ns) {
    modules->batch++;
    modules->time_ns = time_ns;
}

static bool evict_image(struct modules *modules) {
    struct cached_image *oldest = modules->images ? modules->images->prev : NULL;
    if (!oldest || modules->image_bytes <= RESIDENT_IMAGE_BYTES ||
        (modules->image_bytes <= MAX_IMAGE_BYTES &&
         modules->time_ns - oldest->used_ns < IDLE_IMAGE_NS))
        return false;
    modules->image_bytes -= image_memory_bytes(oldest->image);
    DL_DELETE(modules->images, oldest);
    image_free(oldest->image);
    free(oldest);
    return true;
}

void modules_end_batch(struct modules *modules) {
    close_fds(modules);
    bool evicted = false;
    while (evict_image(modules))
        evicted = true;
    if (evicted || modules->modules.count > MAX_MODULES)
        table_clear(&modules->modules);
    if (modules->sites.count > modules->max_sites || modules->names.text.size > MAX_NAME_BYTES ||
        modules->book.rules.count + modules->book.expressions.count > MAX_RULES) {
        table_clear(&modules->sites);
        strings_clear(&modules->names);
        rulebook_release(&modules->book);
    }
    if (evicted)
        malloc_trim(0);
}
