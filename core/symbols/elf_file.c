#include "core/symbols/elf_file.h"

#include "core/base/io.h"
#include "core/base/text.h"

#define MAX_NOTE_BYTES (64 * KIB)

static int adopt(struct elf_file *file, Elf *elf) {
    file->elf = elf;
    if (!gelf_getehdr(elf, &file->header) || file->header.e_ident[EI_DATA] != ELFDATA2LSB) {
        elf_file_release(file);
        return -ENOEXEC;
    }
    file->arch = arch_for_elf(file->header.e_machine, gelf_getclass(elf) == ELFCLASS64 ? 8 : 4);
    return 0;
}

// A count of 0 defers to a field of 32 bits or more, and libelf allocates for each section at once.
// No linked program has that many.
static bool has_endless_sections(const void *start) {
    Elf64_Ehdr wide;
    Elf32_Ehdr narrow;
    memcpy(&wide, start, sizeof wide);
    memcpy(&narrow, start, sizeof narrow);
    return wide.e_ident[EI_CLASS] == ELFCLASS64 ? wide.e_shnum == 0 && wide.e_shoff != 0
                                                : narrow.e_shnum == 0 && narrow.e_shoff != 0;
}

int elf_file_open(struct elf_file *file, int fd) {
    uint8_t start[sizeof(Elf64_Ehdr)];
    if (io_pread_all(fd, start, sizeof start, 0) < 0 || has_endless_sections(start))
        return -ENOEXEC;
    elf_version(EV_CURRENT);
    return adopt(file, elf_begin(fd, ELF_C_READ, NULL));
}

int elf_file_open_memory(struct elf_file *file, void *data, size_t size) {
    if (size < sizeof(Elf64_Ehdr) || has_endless_sections(data))
        return -ENOEXEC;
    elf_version(EV_CURRENT);
    return adopt(file, elf_memory(data, size));
}

void elf_file_release(struct elf_file *file) {
    elf_end(TAKE(file->elf));
}

const char *elf_string(const Elf_Data *strings, size_t offset) {
    if (!strings || offset >= strings->d_size || ((char *)strings->d_buf)[strings->d_size - 1] != 0)
        return "";
    return (const char *)strings->d_buf + offset;
}

Elf_Scn *elf_file_find(const struct elf_file *file, const char *name, uint32_t type,
                       GElf_Shdr *header) {
    Elf_Data *names = name ? elf_file_read(elf_getscn(file->elf, file->header.e_shstrndx)) : NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, header))
            break;
        // Some linkers give x86_64's unwind sections a type of their own.
        uint32_t found = header->sh_type == SHT_X86_64_UNWIND ? SHT_PROGBITS : header->sh_type;
        if (found == type && (!name || streq(elf_string(names, header->sh_name), name)))
            return section;
    }
    return NULL;
}

Elf_Data *elf_file_read(Elf_Scn *section) {
    GElf_Shdr header;
    GElf_Chdr compression;
    if (!gelf_getshdr(section, &header) || header.sh_size > ELF_MAX_SECTION_BYTES)
        return NULL;
    if ((header.sh_flags & SHF_COMPRESSED) &&
        (!gelf_getchdr(section, &compression) || compression.ch_size > ELF_MAX_SECTION_BYTES ||
         elf_compress(section, 0, 0) < 0))
        return NULL;
    Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf && data->d_size > 0 ? data : NULL;
}

Elf_Data *elf_file_read_named(const struct elf_file *file, const char *name, GElf_Shdr *header) {
    return elf_file_read(elf_file_find(file, name, SHT_PROGBITS, header));
}

Elf_Data *elf_file_read_range(const struct elf_file *file, uint64_t offset, uint64_t size,
                              Elf_Type type) {
    if (size == 0 || size > ELF_MAX_SECTION_BYTES || offset > INT64_MAX)
        return NULL;
    return elf_getdata_rawchunk(file->elf, (int64_t)offset, (size_t)size, type);
}

bool elf_file_next_segment(const struct elf_file *file, uint32_t type, size_t *index,
                           GElf_Phdr *segment) {
    // The kernel and the dynamic loader refuse far fewer.
    const size_t most = 1024;
    while (file->header.e_phnum <= most && *index < file->header.e_phnum &&
           gelf_getphdr(file->elf, (int)(*index)++, segment))
        if (segment->p_type == type)
            return true;
    return false;
}

static bool find_build_id(Elf_Data *notes, struct build_id *id) {
    GElf_Nhdr note;
    size_t at = 0, name, value;
    while (notes && (at = gelf_getnote(notes, at, &note, &name, &value)) > 0) {
        const uint8_t *bytes = notes->d_buf;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0 &&
            note.n_descsz <= ELF_MAX_BUILD_ID_BYTES) {
            text_hex(bytes + value, note.n_descsz, id->hex);
            return true;
        }
    }
    return false;
}

struct build_id elf_file_build_id(const struct elf_file *file) {
    struct build_id id = {{0}};
    GElf_Shdr header;
    GElf_Phdr segment;
    if (find_build_id(elf_file_read(elf_file_find(file, ".note.gnu.build-id", SHT_NOTE, &header)),
                      &id))
        return id;
    for (size_t i = 0; elf_file_next_segment(file, PT_NOTE, &i, &segment);) {
        Elf_Type type = segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR;
        if (segment.p_filesz <= MAX_NOTE_BYTES &&
            find_build_id(elf_file_read_range(file, segment.p_offset, segment.p_filesz, type), &id))
            break;
    }
    return id;
}
