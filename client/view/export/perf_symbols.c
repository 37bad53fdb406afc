#include "client/view/export/perf_symbols.h"

#include "core/base/io.h"

#include <ctype.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#define KERNEL_BASE UINT64_C(0xffff800000000000)
#define TEXT_OFFSET 0x1000
#define FUNCTION_BYTES 16
#define MAX_NAME_BYTES 100

enum {
    SECTION_TEXT = 1,
    SECTION_SYMBOLS,
    SECTION_NAMES,
    SECTIONS
};

static const char section_names[] = "\0.text\0.symtab\0.strtab";

static bool is_kernel(const struct catalog *catalog, uint32_t module) {
    return ((const struct chunk_module *)table_row(&catalog->modules, module))->kind ==
           MODULE_KERNEL;
}

static uint32_t frame_module(const struct catalog *catalog, uint32_t frame) {
    return ((const struct catalog_frame *)table_row(&catalog->frames, frame))->module;
}

static uint64_t frame_offset(uint32_t frame) {
    return TEXT_OFFSET + (uint64_t)frame * FUNCTION_BYTES;
}

uint64_t perf_module_address(const struct catalog *catalog, uint32_t module) {
    return (is_kernel(catalog, module) ? KERNEL_BASE : 0) + (module + 1) * PERF_MODULE_BYTES;
}

uint64_t perf_frame_address(const struct catalog *catalog, uint32_t frame) {
    uint32_t module = frame_module(catalog, frame);
    // perf maps a kernel module from the start of its text, and any other file from its start.
    return perf_module_address(catalog, module) + frame_offset(frame) -
           (is_kernel(catalog, module) ? TEXT_OFFSET : 0);
}

void perf_put_module_file(struct buffer *out, const struct catalog *catalog, uint32_t module) {
    const struct chunk_module *row = table_row(&catalog->modules, module);
    const char *name = name_or_unknown(catalog_string(catalog, row->path));
    buffer_printf(out, "%u/", module);
    size_t start = out->size;
    for (const char *at = name; *at && at < name + MAX_NAME_BYTES; at++) {
        bool safe = isascii(*at) &&
                    (isalnum(*at) || strchr("+-", *at) || (*at == '.' && out->size > start));
        if (!strchr("[]", *at))
            buffer_put(out, safe ? at : "_", 1);
    }
    buffer_printf(out, "%s%s", out->size == start ? "_" : "",
                  is_kernel(catalog, module) ? ".ko" : "");
}

static void put_elf(struct buffer *out, const struct catalog *catalog, const uint32_t *frames,
                    uint32_t count) {
    CLEANUP(buffer_release) struct buffer symbols = {0}, names = {0};
    buffer_put(&names, section_names, sizeof section_names);
    buffer_put(&symbols, &(Elf64_Sym){0}, sizeof(Elf64_Sym));
    for (uint32_t i = 0; i < count; i++) {
        Elf64_Sym symbol = {.st_name = (uint32_t)names.size,
                            .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                            .st_shndx = SECTION_TEXT,
                            .st_value = frame_offset(frames[i]),
                            .st_size = FUNCTION_BYTES};
        buffer_put(&symbols, &symbol, sizeof symbol);
        text_put_printable(&names, name_or_unknown(catalog_frame(catalog, frames[i]).name));
        buffer_put(&names, "", 1);
    }
    uint64_t end = frame_offset(catalog->frames.count);
    struct head {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Shdr sections[SECTIONS];
    } head = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                               BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_version = EV_CURRENT,
                   .e_phoff = offsetof(struct head, segment),
                   .e_shoff = offsetof(struct head, sections),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1,
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = SECTIONS,
                   .e_shstrndx = SECTION_NAMES},
        .segment = {.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_filesz = end, .p_memsz = end},
        .sections =
            {
                [SECTION_TEXT] = {.sh_name = 1,
                                  .sh_type = SHT_NOBITS,
                                  .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                  .sh_addr = TEXT_OFFSET,
                                  .sh_offset = TEXT_OFFSET,
                                  .sh_size = end - TEXT_OFFSET},
                [SECTION_SYMBOLS] = {.sh_name = 1 + sizeof ".text",
                                     .sh_type = SHT_SYMTAB,
                                     .sh_offset = sizeof head,
                                     .sh_size = symbols.size,
                                     .sh_link = SECTION_NAMES,
                                     .sh_info = 1,
                                     .sh_entsize = sizeof(Elf64_Sym)},
                [SECTION_NAMES] = {.sh_name = 1 + sizeof ".text" + sizeof ".symtab",
                                   .sh_type = SHT_STRTAB,
                                   .sh_offset = sizeof head + symbols.size,
                                   .sh_size = names.size},
            },
    };
    must(buffer_status(&symbols) ?: buffer_status(&names));
    buffer_put(out, &head, sizeof head);
    buffer_put(out, symbols.data, symbols.size);
    buffer_put(out, names.data, names.size);
    must(buffer_status(out));
}

// The folder may be in a place where others can plant links.
static int open_folder(int parent_fd, const char *name) {
    if (mkdirat(parent_fd, name, 0750) < 0 && errno != EEXIST)
        return last_error();
    int fd = openat(parent_fd, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? last_error() : fd;
}

static int write_module(int folder_fd, const struct catalog *catalog, uint32_t module,
                        const struct table *frames) {
    CLEANUP(buffer_release) struct buffer path = {0}, elf = {0};
    perf_put_module_file(&path, catalog, module);
    char *name = (char *)buffer_text(&path);
    CLEANUP(closep) int inner_fd = open_folder(folder_fd, strsep(&name, "/"));
    if (inner_fd < 0)
        return inner_fd;
    unlinkat(inner_fd, name, 0);
    CLEANUP(closep) int fd = openat(inner_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd < 0)
        return last_error();
    put_elf(&elf, catalog, frames->rows, frames->count);
    return io_write_all(fd, elf.data, elf.size);
}

void perf_write_symbols(const struct catalog *catalog, const char *folder) {
    CLEANUP(freep) struct table *frames = NEW_ARRAY(struct table, catalog->modules.count);
    for (uint32_t module = 0; module < catalog->modules.count; module++)
        frames[module] = TABLE_OF(uint32_t);
    for (uint32_t frame = 0; frame < catalog->frames.count; frame++)
        must(table_append(&frames[frame_module(catalog, frame)], &frame));
    CLEANUP(closep) int folder_fd = open_folder(AT_FDCWD, folder);
    for (uint32_t module = 0; module < catalog->modules.count; module++) {
        int r =
            folder_fd < 0 ? folder_fd : write_module(folder_fd, catalog, module, &frames[module]);
        if (r < 0)
            die(EXIT_FAILURE, "can't write the symbols in %s: %s", folder, strerror(-r));
        table_release(&frames[module]);
    }
}
