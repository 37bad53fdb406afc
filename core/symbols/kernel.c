#include "core/symbols/kernel.h"

#include "core/base/cursor.h"
#include "core/base/table.h"
#include "core/base/text.h"
#include "core/process/ranges.h"
#include "core/symbols/symbols.h"

#include <fcntl.h>

// kallsyms gives no sizes, so a symbol ends at the next one, but the last of a module has none.
#define MAX_SYMBOL_BYTES (256 * KIB)
#define MAX_LAST_SYMBOL_BYTES (4 * KIB)
#define MAX_ANNOUNCED_NAMES (64 * 1024)
#define MAX_LANDMARKS 16 // A name can stand for several functions.
#define NO_NAME UINT64_MAX

static const struct {
    const char *name;
    enum kernel_landmark landmark;
} landmark_names[] = {
    {"__do_softirq", LANDMARK_SOFTIRQ},
    {"handle_softirqs", LANDMARK_SOFTIRQ},
    {"do_exit", LANDMARK_NO_USER_STACK},
    {"do_task_dead", LANDMARK_NO_USER_STACK},
    {"load_elf_binary", LANDMARK_NO_USER_STACK},
    {"begin_new_exec", LANDMARK_NO_USER_STACK},
    {"__schedule", LANDMARK_SCHEDULER},
    {"finish_task_switch", LANDMARK_SCHEDULER},
    {"finish_task_switch.isra.0", LANDMARK_SCHEDULER},
};

struct kernel {
    int root_fd;
    struct symbols symbols; // A module's names end in "\0[MODULE]\0".
    uint64_t text_start;
    uint64_t text_end;
    struct range landmarks[MAX_LANDMARKS]; // Owners are of enum kernel_landmark.
    size_t landmark_count;
    struct ranges announced;
    struct strings announced_names;
    struct buffer modules;
    struct build_id build_id;
    bool is_doubted;
};

struct kernel *kernel_new(int root_fd) {
    struct kernel *kernel = calloc(1, sizeof *kernel);
    if (kernel)
        kernel->root_fd = root_fd;
    return kernel;
}

void kernel_free(struct kernel *kernel) {
    if (!kernel)
        return;
    symbols_release(&kernel->symbols);
    ranges_release(&kernel->announced);
    strings_release(&kernel->announced_names);
    buffer_release(&kernel->modules);
    free(kernel);
}

static void read_build_id(struct kernel *kernel) {
    CLEANUP(buffer_release) struct buffer notes = {0};
    if (buffer_read_file(&notes, kernel->root_fd, "sys/kernel/notes", MIB) < 0)
        return;
    for (struct cursor cursor = cursor_over(notes.data, notes.size); cursor_left(&cursor) > 0;) {
        uint64_t name_bytes = cursor_u32(&cursor), value_bytes = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        const char *name = cursor_take(&cursor, roundup(name_bytes, 4));
        const uint8_t *value = cursor_take(&cursor, roundup(value_bytes, 4));
        if (!cursor.failed && type == NT_GNU_BUILD_ID && name_bytes == sizeof ELF_NOTE_GNU &&
            memcmp(name, ELF_NOTE_GNU, name_bytes) == 0 && value_bytes <= ELF_MAX_BUILD_ID_BYTES)
            text_hex(value, value_bytes, kernel->build_id.hex);
    }
}

// Each module's name and address, without the use counts, which change all the time.
static void read_modules(const struct kernel *kernel, struct buffer *out) {
    CLEANUP(buffer_release) struct buffer text = {0};
    if (buffer_read_file(&text, kernel->root_fd, "proc/modules", 16 * MIB) < 0)
        return;
    char *rest = (char *)text.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *address = strstr(line, " 0x") ?: "";
        buffer_printf(out, "%.*s%s\n", (int)strcspn(line, " "), line, address);
    }
}

// "ADDRESS TYPE NAME", and for a module "\t[MODULE]".
static int add_line(struct kernel *kernel, struct symbols *symbols, char *line) {
    uint64_t address = strtoull(line, &line, 16);
    if (address == 0 || strnlen(line, 4) < 4)
        return 0;
    char type = line[1], *name = line + 3;
    size_t length = strcspn(name, "\n");
    char *module = memchr(name, '\t', length);
    name[length] = 0;
    if (streq(name, "_stext"))
        kernel->text_start = address;
    if (streq(name, "_etext"))
        kernel->text_end = address;
    if (!strchr("tTwW", type) || after_prefix(name, "__pfx_") || after_prefix(name, "__cfi_"))
        return 0;
    // Labels for the bounds of a section share an address with its first function.
    bool is_label = name[0] == '_' && (ends_with(name, "text") || ends_with(name, "_text_start") ||
                                       ends_with(name, "_text_end"));
    if (module)
        *module = 0;
    return symbols_add(symbols, address, !is_label, module ? RANK_STUB : RANK_GLOBAL, name, length);
}

static const char *module_of(const struct symbols *symbols, const struct symbol *symbol) {
    const char *name = symbols_name(symbols, symbol);
    return symbol->rank == RANK_STUB ? name + strlen(name) + 1 : "[kernel]";
}

static void set_sizes(struct kernel *kernel) {
    struct symbols *symbols = &kernel->symbols;
    kernel->landmark_count = 0;
    for (size_t i = 0; i < symbols->count; i++) {
        struct symbol *symbol = &symbols->items[i], *next = symbol + 1;
        bool has_next = i + 1 < symbols->count;
        uint64_t room = has_next ? next->start - symbol->start : UINT64_MAX;
        bool is_last = !has_next || !streq(module_of(symbols, symbol), module_of(symbols, next));
        if (symbol->size > 0)
            symbol->size = (uint32_t)MIN(room, is_last ? MAX_LAST_SYMBOL_BYTES : MAX_SYMBOL_BYTES);
        for (size_t j = 0; j < ARRAY_SIZE(landmark_names); j++)
            if (streq(symbols_name(symbols, symbol), landmark_names[j].name) &&
                kernel->landmark_count < MAX_LANDMARKS)
                kernel->landmarks[kernel->landmark_count++] = (struct range){
                    symbol->start, symbol->start + symbol->size, 0, landmark_names[j].landmark};
    }
}

int kernel_load(struct kernel *kernel) {
    CLEANUP(symbols_release) struct symbols symbols = {0};
    CLEANUP(closep) int fd = openat(kernel->root_fd, "proc/kallsyms", O_RDONLY | O_CLOEXEC);
    CLEANUP(fclosep) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return last_error();
    take_fd(&fd);
    read_build_id(kernel);
    buffer_clear(&kernel->modules);
    read_modules(kernel, &kernel->modules);
    // Whatever happens next, the old names may be wrong by now.
    symbols_release(&kernel->symbols);
    for (char line[1024]; fgets_unlocked(line, sizeof line, file);) {
        int r = add_line(kernel, &symbols, line);
        if (r < 0)
            return r;
    }
    if (symbols.count == 0)
        return -EPERM;
    symbols_finish(&symbols);
    kernel->symbols = symbols;
    symbols = (struct symbols){0};
    kernel->is_doubted = false;
    set_sizes(kernel);
    return 0;
}

void kernel_doubt(struct kernel *kernel) {
    kernel->is_doubted = true;
    ranges_release(&kernel->announced);
    strings_clear(&kernel->announced_names);
}

bool kernel_is_doubted(const struct kernel *kernel) {
    return kernel->is_doubted;
}

int kernel_check_modules(struct kernel *kernel) {
    CLEANUP(buffer_release) struct buffer now = {0};
    read_modules(kernel, &now);
    if (now.size == kernel->modules.size &&
        (now.size == 0 || memcmp(now.data, kernel->modules.data, now.size) == 0))
        return 0;
    return kernel_load(kernel);
}

int kernel_announce(struct kernel *kernel, uint64_t address, uint64_t size, const char *name) {
    if (kernel->announced_names.count >= MAX_ANNOUNCED_NAMES ||
        kernel->announced.count >= MAX_ANNOUNCED_NAMES)
        kernel_doubt(kernel);
    // A program that has gone leaves a nameless range, to hide what kallsyms said of it.
    int id = name ? strings_intern(&kernel->announced_names, name) : -ENOENT;
    struct range range = {address, address + size, 0, id < 0 ? NO_NAME : (uint64_t)id};
    return ranges_insert(&kernel->announced, range);
}

bool kernel_is_core_text(const struct kernel *kernel, uint64_t address) {
    return address >= kernel->text_start && address < kernel->text_end;
}

struct kernel_site kernel_find(const struct kernel *kernel, uint64_t address) {
    struct kernel_site site = {"[kernel]", kernel->build_id.hex, "", 0};
    const struct range *range =
        kernel_is_core_text(kernel, address) ? NULL : ranges_find(&kernel->announced, address);
    if (range && range->owner != NO_NAME)
        return (struct kernel_site){"[bpf]", "",
                                    strings_get(&kernel->announced_names, (uint32_t)range->owner),
                                    address - range->start + range->offset};
    const struct symbol *symbol = symbols_find(&kernel->symbols, address);
    if (!symbol || symbol->size == 0)
        return site;
    const char *module = module_of(&kernel->symbols, symbol);
    if ((range || kernel->is_doubted) && !kernel_is_core_text(kernel, address) &&
        (streq(module, "[bpf]") || symbol->rank != RANK_STUB))
        return site;
    return (struct kernel_site){module, symbol->rank == RANK_STUB ? "" : site.build_id,
                                symbols_name(&kernel->symbols, symbol), address - symbol->start};
}

bool kernel_chain_passes(const struct kernel *kernel, enum kernel_landmark landmark,
                         const uint64_t *chain, size_t length) {
    for (size_t j = 0; j < kernel->landmark_count; j++) {
        const struct range *range = &kernel->landmarks[j];
        for (size_t i = 0; i < length && range->owner == landmark; i++)
            if (chain[i] > range->start && chain[i] <= range->end)
                return true;
    }
    return false;
}
