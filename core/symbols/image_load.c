#include "core/base/cursor.h"
#include "core/symbols/elf_symbols.h"
#include "core/symbols/image_private.h"

#include <dwarf.h>
#include <lzma.h>

// Without build ids, a debug file is known only by a checksum of all its bytes.
#define MAX_CHECKSUMMED_BYTES (1024 * MIB)

void image_free(struct image *image) {
    if (!image)
        return;
    symbols_release(&image->symbols);
    cfi_free(image->eh_frame);
    cfi_free(image->debug_frame);
    golang_free(image->golang);
    free(image);
}

const struct arch *image_arch(const struct image *image) {
    return image->arch;
}

bool image_is_glibc(const struct image *image) {
    return image->is_glibc;
}

size_t image_memory_bytes(const struct image *image) {
    return sizeof *image + symbols_memory_bytes(&image->symbols) +
           cfi_memory_bytes(image->eh_frame) + cfi_memory_bytes(image->debug_frame) +
           golang_memory_bytes(image->golang);
}

// A damaged table is as good as none, but a want of memory must not be remembered as one.
static int only_enomem(int r) {
    return r == -ENOMEM ? r : 0;
}

static struct cfi_section section_of(const Elf_Data *data, uint64_t address) {
    return data ? (struct cfi_section){data->d_buf, data->d_size, address}
                : (struct cfi_section){0};
}

// For a file without section headers: the search table says where the frames start.
static struct cfi_section find_eh_frame(const struct elf_file *file, struct cfi_section table) {
    struct cursor cursor = cursor_over(table.data, table.size);
    uint32_t encodings = cursor_u32(&cursor);
    uint64_t address = table.address + 4 + (uint64_t)(int64_t)(int32_t)cursor_u32(&cursor);
    GElf_Phdr segment;
    if ((encodings >> 8 & 0xff) != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
        return (struct cfi_section){0};
    for (size_t i = 0; elf_file_next_segment(file, PT_LOAD, &i, &segment);) {
        uint64_t skipped = address - segment.p_vaddr;
        if (skipped < segment.p_filesz)
            return section_of(elf_file_read_range(file, segment.p_offset + skipped,
                                                  segment.p_filesz - skipped, ELF_T_BYTE),
                              address);
    }
    return (struct cfi_section){0};
}

static int load_eh_frame(struct image *image, const struct elf_file *file) {
    struct cfi_section table = {0};
    GElf_Phdr segment;
    GElf_Shdr header;
    if (elf_file_next_segment(file, PT_GNU_EH_FRAME, &(size_t){0}, &segment))
        table =
            section_of(elf_file_read_range(file, segment.p_offset, segment.p_filesz, ELF_T_BYTE),
                       segment.p_vaddr);
    Elf_Data *data = elf_file_read_named(file, ".eh_frame", &header);
    struct cfi_section frames =
        data ? section_of(data, header.sh_addr) : find_eh_frame(file, table);
    if (frames.size == 0 || !image->arch)
        return 0;
    return only_enomem(cfi_new_eh_frame(image->arch, frames, table, &image->eh_frame));
}

static int load_debug_frame(struct image *image, const struct elf_file *file) {
    GElf_Shdr header;
    if (image->debug_frame || image->golang || !image->arch)
        return 0;
    Elf_Data *data = elf_file_read_named(file, ".debug_frame", &header);
    if (!data)
        return 0;
    return only_enomem(cfi_new_debug_frame(image->arch, section_of(data, 0), &image->debug_frame));
}

static bool has_checksum(int fd, uint32_t expected) {
    uint8_t piece[64 * KIB];
    uint32_t checksum = 0;
    if (pread(fd, piece, 1, MAX_CHECKSUMMED_BYTES) != 0)
        return false;
    for (size_t done = 0; done <= MAX_CHECKSUMMED_BYTES;) {
        ssize_t count = pread(fd, piece, sizeof piece, (off_t)done);
        if (count <= 0)
            return count == 0 && checksum == expected;
        checksum = lzma_crc32(piece, (size_t)count, checksum);
        done += (size_t)count;
    }
    return false;
}

// Returns 1 if FD is the right debug file and had a symbol table.
static int try_debug_file(struct image *image, int fd, const char *build_id, uint32_t checksum) {
    CLEANUP(elf_file_release) struct elf_file debug = {0};
    if (elf_file_open(&debug, fd) < 0 || !streq(elf_file_build_id(&debug).hex, build_id) ||
        (!*build_id && !has_checksum(fd, checksum)))
        return 0;
    return load_debug_frame(image, &debug)
               ?: elf_symbols_add_table(&debug, SHT_SYMTAB, &image->symbols);
}

static int load_debug_file(struct image *image, const struct elf_file *file,
                           const struct image_source *source) {
    struct build_id build_id = elf_file_build_id(file);
    GElf_Shdr header;
    Elf_Data *data = elf_file_read_named(file, ".gnu_debuglink", &header);
    struct cursor cursor = data ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
    const char *link = cursor_string(&cursor);
    cursor_take(&cursor, 3 - strlen(link) % 4);
    uint32_t checksum = cursor_u32(&cursor);
    if (cursor.failed || strlen(link) > NAME_MAX)
        link = "";
    if (!*link && !*build_id.hex)
        return 0;

    int fds[IO_MAX_FDS], r = 0;
    size_t count = source->find_debug_files(source->context, build_id.hex, link, fds);
    for (size_t i = 0; i < count; i++) {
        r = r ?: try_debug_file(image, fds[i], build_id.hex, checksum);
        close(fds[i]);
    }
    return r;
}

static int load_names(struct image *image, const struct elf_file *file,
                      const struct image_source *source) {
    struct symbols *symbols = &image->symbols;
    int found = elf_symbols_add_table(file, SHT_SYMTAB, symbols);
    int r = MIN(found, 0) ?: golang_load(file, found ? NULL : symbols, &image->golang);
    r = r ?: load_debug_frame(image, file);
    // `strip --strip-debug` keeps the names, and moves .debug_frame to the debug file.
    GElf_Shdr header;
    if (r == 0 && (!found || elf_file_find(file, ".gnu_debuglink", SHT_PROGBITS, &header)))
        r = load_debug_file(image, file, source);
    if (r == 0 && !found)
        r = elf_symbols_add_minidebuginfo(file, symbols);
    // A symbol table that was cut down may lack the exported names.
    if (r >= 0)
        r = elf_symbols_add_table(file, SHT_DYNSYM, symbols);
    if (r >= 0)
        r = elf_symbols_add_stubs(file, symbols);
    symbols_finish(symbols);
    return only_enomem(r);
}

int image_load(const struct elf_file *file, const struct image_source *source,
               struct image **result) {
    CLEANUP(image_freep) struct image *image = calloc(1, sizeof *image);
    if (!image)
        return -ENOMEM;
    image->arch = file->arch;
    image->entry = file->header.e_entry;
    GElf_Phdr segment;
    for (size_t i = 0; elf_file_next_segment(file, PT_LOAD, &i, &segment);)
        if ((segment.p_flags & PF_X) && image->segment_count < IMAGE_MAX_SEGMENTS)
            image->segments[image->segment_count++] =
                (struct image_segment){segment.p_offset, segment.p_filesz, segment.p_vaddr};
    int r = load_eh_frame(image, file) ?: load_names(image, file, source);
    if (r < 0)
        return r;
    image->is_glibc = symbols_has_name(&image->symbols, "gnu_get_libc_version");
    *result = TAKE(image);
    return 0;
}
