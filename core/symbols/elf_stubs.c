// Names PLT stubs. A stub jumps through a GOT slot, and that slot's relocation names the target.
#include "core/base/table.h"
#include "core/symbols/elf_symbols.h"

#define MAX_STUBS (256 * 1024)
#define MAX_NAME_BYTES 1024

struct slot {
    uint64_t address;
    const char *name;
};

struct stubs {
    const struct elf_file *file;
    struct symbols *symbols;
    Elf_Data *dynamic_symbols;
    Elf_Data *names;
    struct table slots;
    uint32_t lazy_count; // The first slots, in the order of their stubs.
};

static void stubs_release(struct stubs *stubs) {
    table_release(&stubs->slots);
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rela *relocation) {
    GElf_Rel plain;
    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, relocation);
    if (!gelf_getrel(data, index, &plain))
        return false;
    *relocation = (GElf_Rela){plain.r_offset, plain.r_info, 0};
    return true;
}

static int collect_slots(struct stubs *stubs, bool lazy) {
    GElf_Shdr header;
    Elf_Scn *section =
        elf_file_find(stubs->file, lazy ? ".rela.plt" : ".rela.dyn", SHT_RELA, &header)
            ?: elf_file_find(stubs->file, lazy ? ".rel.plt" : ".rel.dyn", SHT_REL, &header);
    // A large program's eager relocations are megabytes, for the sake of a few stubs.
    Elf_Data *data = section && (lazy || header.sh_size <= MIB) ? elf_file_read(section) : NULL;
    GElf_Rela relocation;
    for (int i = 0; data && i < MAX_STUBS && read_relocation(data, i, &relocation); i++) {
        GElf_Sym symbol = {0};
        gelf_getsym(stubs->dynamic_symbols, (int)GELF_R_SYM(relocation.r_info), &symbol);
        struct slot slot = {relocation.r_offset, elf_string(stubs->names, symbol.st_name)};
        if ((lazy || *slot.name) && table_intern(&stubs->slots, &slot) < 0)
            return -ENOMEM;
    }
    return 0;
}

// A stub without a name is still worth knowing: it has no frame, whatever the tables say.
static int add_stub(struct stubs *stubs, uint64_t address, uint64_t size, const struct slot *slot) {
    const char *target = slot ? slot->name : "";
    char name[MAX_NAME_BYTES];
    int length = *target ? snprintf(name, sizeof name, "%s@plt", target) : 0;
    return symbols_add(stubs->symbols, address, size, RANK_STUB, name,
                       (size_t)length < sizeof name ? (size_t)length : 0);
}

// Where the stub's `jmp *slot(%rip)` ends, or 0. Linkers differ in what they put before it.
static size_t find_x86_64_jump(const uint8_t *code, size_t size) {
    size_t at = 0;
    if (size >= 4 && memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0) // endbr64
        at += 4;
    if (size >= at + 6 && memcmp(code + at, "\x41\xbb", 2) == 0) // mov $index,%r11d
        at += 6;
    if (size > at && code[at] == 0xf2) // bnd
        at++;
    return size >= at + 6 && memcmp(code + at, "\xff\x25", 2) == 0 ? at + 6 : 0;
}

static int add_x86_64_stubs(struct stubs *stubs, const char *section) {
    GElf_Shdr header;
    Elf_Data *data = elf_file_read_named(stubs->file, section, &header);
    if (!data)
        return 0;
    const uint8_t *code = data->d_buf;
    size_t size = MIN(data->d_size, MAX_STUBS * 16);
    int r = 0;
    for (size_t at = 0; at < size && r == 0; at += 8) {
        size_t length = find_x86_64_jump(code + at, size - at);
        if (length == 0)
            continue;
        int32_t distance;
        memcpy(&distance, code + at + length - sizeof distance, sizeof distance);
        uint64_t slot = header.sh_addr + at + length + (uint64_t)(int64_t)distance;
        int row = table_find(&stubs->slots, &slot);
        r = add_stub(stubs, header.sh_addr + at, length,
                     row < 0 ? NULL : table_row(&stubs->slots, (uint32_t)row));
        at += length > 8 ? 8 : 0;
    }
    return r;
}

static int add_stubs_in_order(struct stubs *stubs) {
    const struct arch *arch = stubs->file->arch;
    const struct slot *slots = stubs->slots.rows;
    GElf_Shdr header;
    if (arch->plt_entry_bytes == 0 || !elf_file_find(stubs->file, ".plt", SHT_PROGBITS, &header) ||
        header.sh_size !=
            arch->plt_header_bytes + (uint64_t)stubs->lazy_count * arch->plt_entry_bytes)
        return 0;
    for (uint32_t i = 0; i < stubs->lazy_count; i++) {
        // It is the slots that lie in the stubs' order. The relocations need not.
        if (slots[i].address != slots[0].address + (uint64_t)i * arch->word_bytes)
            break;
        // Past its first jump, an x86 stub has pushed an argument.
        int r = add_stub(
            stubs, header.sh_addr + arch->plt_header_bytes + (uint64_t)i * arch->plt_entry_bytes,
            arch->call_pushes_ra ? 6 : arch->plt_entry_bytes, &slots[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

int elf_symbols_add_stubs(const struct elf_file *file, struct symbols *symbols) {
    CLEANUP(stubs_release)
    struct stubs stubs = {file, symbols, .slots = TABLE_KEYED(struct slot, name)};
    GElf_Shdr header;
    stubs.dynamic_symbols = elf_file_read(elf_file_find(file, NULL, SHT_DYNSYM, &header));
    if (stubs.dynamic_symbols)
        stubs.names = elf_file_read(elf_getscn(file->elf, header.sh_link));
    if (!file->arch)
        return 0;
    int r = collect_slots(&stubs, true);
    stubs.lazy_count = stubs.slots.count;
    if (r == 0 && file->arch != &arch_x86_64)
        return add_stubs_in_order(&stubs) ?: 1;
    r = r ?: collect_slots(&stubs, false);
    r = r ?: add_x86_64_stubs(&stubs, ".plt");
    r = r ?: add_x86_64_stubs(&stubs, ".plt.sec");
    r = r ?: add_x86_64_stubs(&stubs, ".plt.got");
    return r ?: add_x86_64_stubs(&stubs, ".iplt") ?: 1;
}
