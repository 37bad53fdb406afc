#include "client/view/symbols/binary.h"

#include "client/view/symbols/instruction.h"
#include "core/symbols/elf_symbols.h"

struct segment {
    uint64_t offset, size, address;
};

// A debug file keeps its binary's addresses but not always its offsets. Linkers put each segment at
// the first offset that suits its alignment, which tells them up to the first segment with a bss.
static void read_segments(struct binary *binary, const struct elf_file *elf,
                          bool offsets_are_true) {
    GElf_Phdr load;
    uint64_t end = 0;
    for (size_t index = 0; elf_file_next_segment(elf, PT_LOAD, &index, &load);) {
        struct segment segment = {load.p_offset, load.p_filesz, load.p_vaddr};
        if (!offsets_are_true) {
            if (load.p_flags & PF_W || load.p_align == 0)
                return;
            segment.offset = end + (load.p_vaddr - end) % load.p_align;
            segment.size = load.p_memsz;
            end = segment.offset + segment.size;
        }
        if (load.p_flags & PF_X)
            must(table_append(&binary->segments, &segment));
    }
}

struct binary *binary_new(struct locator *locator, const char *build_id, const char *path,
                          bool wants_dwarf) {
    struct binary *binary = NEW_ARRAY(struct binary, 1);
    binary->segments = TABLE_OF(struct segment);
    binary->code.fd = -1;
    binary->debug =
        locator_find(locator, build_id, path, wants_dwarf ? USE_DWARF : USE_SYMBOLS, true);
    if (wants_dwarf && binary->debug.fd >= 0)
        binary->has_dwarf =
            dwarf_index_open(&binary->dwarf, binary->debug.elf.elf, binary->debug.fd);
    else if (wants_dwarf)
        binary->debug = locator_find(locator, build_id, path, USE_SYMBOLS, false);
    if (binary->debug.fd >= 0 || locator->folders->count > 0)
        binary->code = locator_find(locator, build_id, path, USE_CODE, false);
    bool has_code = binary->code.fd >= 0, has_debug = binary->debug.fd >= 0;
    if (has_code || has_debug)
        read_segments(binary, has_code ? &binary->code.elf : &binary->debug.elf, has_code);
    // The recorder has nearly always read the exported names, so that is repeated only on request.
    if (has_debug)
        elf_symbols_add_table(&binary->debug.elf, SHT_SYMTAB, &binary->symbols);
    else if (has_code)
        elf_symbols_add_table(&binary->code.elf, SHT_DYNSYM, &binary->symbols);
    symbols_finish(&binary->symbols);
    return binary;
}

void binary_free(struct binary *binary) {
    if (!binary)
        return;
    dwarf_index_release(&binary->dwarf);
    symbols_release(&binary->symbols);
    table_release(&binary->segments);
    found_file_release(&binary->code);
    found_file_release(&binary->debug);
    free(binary);
}

static bool find_address(const struct binary *binary, uint64_t offset, uint64_t *address) {
    EACH_ROW (struct segment, segment, &binary->segments)
        if (offset - segment->offset < segment->size) {
            *address = offset - segment->offset + segment->address;
            return true;
        }
    return false;
}

uint32_t binary_find(struct binary *binary, uint64_t offset,
                     struct source_place places[MAX_INLINE_DEPTH]) {
    uint64_t address;
    if (!find_address(binary, offset, &address))
        return 0;
    uint32_t count = dwarf_index_find(&binary->dwarf, address, places);
    const struct symbol *symbol = symbols_find(&binary->symbols, address);
    if (symbol && count == 0)
        places[count++] = (struct source_place){0};
    if (symbol)
        places[0].function = symbols_name(&binary->symbols, symbol);
    return count;
}

void binary_put_instruction(struct binary *binary, struct locator *locator, const char *build_id,
                            const char *path, uint64_t offset, struct buffer *out) {
    if (binary->code.fd < 0 && !binary->code_asked_for) {
        binary->code = locator_find(locator, build_id, path, USE_CODE, true);
        if (binary->code.fd >= 0 && binary->segments.count == 0)
            read_segments(binary, &binary->code.elf, true);
    }
    binary->code_asked_for = true;
    uint8_t code[INSTRUCTION_MAX_BYTES];
    ssize_t size =
        binary->code.fd < 0 ? 0 : pread(binary->code.fd, code, sizeof code, (off_t)offset);
    uint64_t address = offset;
    find_address(binary, offset, &address);
    if (size > 0)
        instruction_put(out, binary->code.elf.header.e_machine, code, (size_t)size, address);
}
