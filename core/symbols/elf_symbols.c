#include "core/symbols/elf_symbols.h"

#include "core/format/chunk.h"

#include <lzma.h>

#define MAX_MINIDEBUGINFO_BYTES (64 * MIB)
#define MAX_XZ_MEMORY_BYTES (128 * MIB)

static bool is_code(const struct elf_file *file, const GElf_Sym *symbol) {
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr section;
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    // Assembly that gives a size and no type.
    return type == STT_NOTYPE && symbol->st_size > 0 &&
           gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &section) &&
           (section.sh_flags & SHF_EXECINSTR);
}

static enum symbol_rank rank_of(const GElf_Sym *symbol) {
    unsigned binding = GELF_ST_BIND(symbol->st_info);
    return binding == STB_LOCAL ? RANK_LOCAL : binding == STB_WEAK ? RANK_WEAK : RANK_GLOBAL;
}

int elf_symbols_add_table(const struct elf_file *file, uint32_t type, struct symbols *symbols) {
    GElf_Shdr header;
    Elf_Data *table = elf_file_read(elf_file_find(file, NULL, type, &header));
    Elf_Data *names = table ? elf_file_read(elf_getscn(file->elf, header.sh_link)) : NULL;
    if (!names)
        return 0;
    // Names may share their tails, but copying them must not multiply the file's size.
    size_t limit = symbols->names.size + 4 * names->d_size + MIB;
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(table, i, &symbol) && symbols->names.size < limit; i++) {
        const char *name = elf_string(names, symbol.st_name);
        if (!*name || !is_code(file, &symbol))
            continue;
        size_t length = strnlen(name, CHUNK_MAX_STRING_BYTES);
        const char *version = memchr(name + 1, '@', length - 1);
        int r = symbols_add(symbols, symbol.st_value, symbol.st_size, rank_of(&symbol), name,
                            version ? (size_t)(version - name) : length);
        if (r < 0)
            return r;
    }
    return 1;
}

static int decompress_xz(const Elf_Data *data, struct buffer *out) {
    CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY_BYTES, 0);
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    while (status == LZMA_OK && out->size < MAX_MINIDEBUGINFO_BYTES) {
        stream.avail_out = 64 * KIB;
        stream.next_out = buffer_reserve(out, stream.avail_out);
        if (!stream.next_out)
            return -ENOMEM;
        status = lzma_code(&stream, LZMA_FINISH);
        out->size = (size_t)stream.total_out;
    }
    return status == LZMA_STREAM_END ? 0 : -EBADMSG;
}

int elf_symbols_add_minidebuginfo(const struct elf_file *file, struct symbols *symbols) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(elf_file_release) struct elf_file inner = {0};
    GElf_Shdr header;
    Elf_Data *data = elf_file_read_named(file, ".gnu_debugdata", &header);
    if (!data || decompress_xz(data, &bytes) < 0 ||
        elf_file_open_memory(&inner, bytes.data, bytes.size) < 0)
        return buffer_status(&bytes);
    return elf_symbols_add_table(&inner, SHT_SYMTAB, symbols);
}
