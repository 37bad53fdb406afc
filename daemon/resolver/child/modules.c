#include "daemon/resolver/child/modules.h"

#include "core/symbols/demangle.h"

#include <malloc.h>

#define MAX_MODULES 65536
#define MAX_RULES 32768
#define MAX_NAME_BYTES (32 * MIB)
#define MAX_OPEN_FDS 128
// Three quarters of a power of two, which is as full as a table's index gets.
#define SITES_PER_8_CPUS 96000
#define MAX_SITES (8 * SITES_PER_8_CPUS)

// What an image needs while it reads a file.
struct reading {
    struct modules *modules;
    struct module *module;
    uint64_t address;
    bool has_failed;
};

void modules_init(struct modules *modules, struct meter *meter, long cpus) {
    *modules = (struct modules){
        .meter = meter,
        .modules = TABLE_KEYED(struct module, image),
        .sites = TABLE_KEYED(struct site, rule),
        .book = RULEBOOK_INIT,
        .max_sites = (uint32_t)MIN(howmany(MAX(cpus, 1), 8) * SITES_PER_8_CPUS, MAX_SITES),
        .open_fds = TABLE_OF(uint32_t),
    };
    images_init(&modules->images);
}

static void close_fds(struct modules *modules) {
    for (uint32_t i = 0; i < modules->open_fds.count; i++) {
        uint32_t row = *(uint32_t *)table_row(&modules->open_fds, i);
        struct module *module = table_row(&modules->modules, row);
        closep(&module->fd);
        module->has_asked = false;
    }
    table_clear(&modules->open_fds);
}

static int ask_for_file(const struct reading *reading, struct file_stamp *stamp) {
    return channel_ask_file(reading->modules->meter->channel, MESSAGE_FILE, reading->address,
                            stamp);
}

static int open_module(struct reading *reading, struct file_stamp *stamp) {
    struct modules *modules = reading->modules;
    struct module *module = reading->module;
    if (modules->open_fds.count == MAX_OPEN_FDS)
        close_fds(modules);
    closep(&module->fd);
    module->has_asked = true;
    module->fd = ask_for_file(reading, stamp);
    uint32_t row = (uint32_t)(module - (struct module *)modules->modules.rows);
    if (module->fd >= 0)
        channel_must(table_append(&modules->open_fds, &row));
    return module->fd;
}

static bool read_code(void *context, uint64_t offset, void *data, size_t size) {
    struct reading *reading = context;
    struct module *module = reading->module;
    struct file_stamp stamp;
    if (!module->has_asked && open_module(reading, &stamp) >= 0 &&
        !file_stamps_agree(stamp, module->image->stamp))
        closep(&module->fd);
    reading->has_failed |= module->fd < 0;
    return module->fd >= 0 && io_pread_all(module->fd, data, size, offset) == 0;
}

static size_t find_debug_files(void *context, const char *build_id, const char *link,
                               int fds[IO_MAX_FDS]) {
    const struct reading *reading = context;
    return channel_ask_debug_files(reading->modules->meter->channel, reading->address, build_id,
                                   link, fds);
}

// The file could have been overwritten while it was read. The daemon looks at it again for us.
static bool is_unchanged(const struct reading *reading, struct file_stamp before) {
    struct file_stamp after;
    CLEANUP(closep) int fd = ask_for_file(reading, &after);
    return fd >= 0 && file_stamps_agree(before, after);
}

static struct cached_image *load_image(struct reading *reading, const struct elf_file *file,
                                       const struct image_key *key) {
    struct modules *modules = reading->modules;
    struct image_source source = {
        .find_debug_files = find_debug_files, .read_code = read_code, .context = reading};
    CLEANUP(image_freep) struct image *image = NULL;
    images_note_reading(&modules->images, key, modules->time_ns);
    channel_must(image_load(file, &source, &image));
    if (!is_unchanged(reading, key->stamp))
        return NULL;
    return images_add(&modules->images, key, TAKE(image), modules->meter->request.tenant);
}

// Returns which kind of reading that was.
static enum reading_kind attach_image(struct reading *reading) {
    CLEANUP(elf_file_release) struct elf_file file = {0};
    struct modules *modules = reading->modules;
    struct module *module = reading->module;
    struct image_key key;
    if (open_module(reading, &key.stamp) < 0)
        return READING_FIRST;
    module->is_not_elf = elf_file_open(&file, module->fd) < 0;
    if (module->is_not_elf)
        return READING_FIRST;
    key.build_id = elf_file_build_id(&file);
    module->image = images_find(&modules->images, &key);
    if (module->image)
        return READING_FIRST;
    enum reading_kind kind = images_kind_of_reading(&modules->images, &key, modules->time_ns);
    if (meter_allows(modules->meter, kind))
        module->image = load_image(reading, &file, &key);
    else
        module->is_refused = true;
    return kind;
}

static void try_to_attach(struct modules *modules, struct module *module, uint64_t address) {
    // One that was refused a second reading is not opened again only to be refused again.
    enum reading_kind needed =
        module->is_refused && module->has_asked ? READING_AGAIN : READING_FIRST;
    module->is_refused = !meter_allows(modules->meter, needed);
    if (module->is_refused)
        return;
    meter_start(modules->meter, address);
    struct reading reading = {.modules = modules, .module = module, .address = address};
    enum reading_kind kind = attach_image(&reading);
    meter_stop(modules->meter, kind);
}

struct module *modules_find(struct modules *modules, uint64_t file_id, uint64_t address) {
    int row = channel_must(table_intern(&modules->modules, &(struct module){.file_id = file_id}));
    struct module *module = table_row(&modules->modules, (uint32_t)row);
    if (module->batch == modules->batch && !module->is_refused)
        return module;
    if (module->batch != modules->batch) {
        module->batch = modules->batch;
        module->fd = -1;
        module->has_asked = false;
    }
    if (!module->image && !module->is_not_elf)
        try_to_attach(modules, module, address);
    if (module->image)
        images_note_use(&modules->images, module->image, modules->time_ns);
    return module;
}

// Returns whether that is the last word. What unreadable code would have proven may be learnt
// later.
static bool describe_site(struct reading *reading, struct site *site) {
    struct modules *modules = reading->modules;
    struct image_source source = {.read_code = read_code, .context = reading};
    struct image_site found;
    struct demangled demangled;
    meter_start(modules->meter, reading->address);
    channel_must(image_describe(reading->module->image->image, &source, site->offset, site->is_call,
                                &modules->book, &found));
    const char *name = demangle(found.name, &demangled);
    meter_stop(modules->meter, READING_FIRST);
    site->name = (uint32_t)channel_must(strings_intern(&modules->names, name));
    if (found.truncation != TRUNCATION_NONE)
        site->rule = -(int32_t)found.truncation;
    else
        site->rule = channel_must(table_intern(&modules->book.rules, &found.rule));
    return !reading->has_failed || site->rule >= 0;
}

struct site *modules_find_site(struct modules *modules, struct module *module, uint64_t address,
                               uint64_t offset, bool is_call) {
    struct site site = {.offset = offset, .image_id = module->image->id, .is_call = is_call};
    int row = table_find(&modules->sites, &site);
    if (row >= 0)
        return table_row(&modules->sites, (uint32_t)row);
    if (!meter_allows(modules->meter, READING_FIRST))
        return NULL;
    struct reading reading = {.modules = modules, .module = module, .address = address};
    if (describe_site(&reading, &site))
        row = table_intern(&modules->sites, &site);
    else
        row = table_append(&modules->sites, &site);
    return table_row(&modules->sites, (uint32_t)channel_must(row));
}

void modules_begin_batch(struct modules *modules, uint64_t time_ns) {
    modules->batch++;
    modules->time_ns = time_ns;
}

static void trim_images(struct modules *modules) {
    close_fds(modules);
    bool has_freed = images_trim(&modules->images, modules->time_ns);
    if (has_freed || modules->modules.count > MAX_MODULES)
        table_clear(&modules->modules);
    if (has_freed)
        malloc_trim(0);
}

void modules_keep_within_limits(struct modules *modules) {
    if (images_are_over_limit(&modules->images))
        trim_images(modules);
    if (modules->sites.count > modules->max_sites || modules->names.text.size > MAX_NAME_BYTES ||
        modules->book.rules.count + modules->book.expressions.count > MAX_RULES) {
        table_clear(&modules->sites);
        strings_clear(&modules->names);
        rulebook_release(&modules->book);
    }
}

void modules_end_batch(struct modules *modules) {
    trim_images(modules);
}
