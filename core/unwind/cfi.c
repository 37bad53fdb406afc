#include "core/unwind/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

struct cfi {
    const struct arch *arch;
    struct buffer file;
    Elf *elf;
    Dwarf *dwarf;
    Dwarf_CFI *tables;
};

DEFINE_CLEANUP(struct cfi, cfi_free)

static const char section_names[] = "\0.eh_frame\0.eh_frame_hdr\0.debug_frame";
enum {
    NAME_EH_FRAME = 1,
    NAME_EH_FRAME_HDR = 11,
    NAME_DEBUG_FRAME = 25,
    SECTION_COUNT = 4
};

// The two ELF classes have the same members in structures of different layout.
#define PUT_HEADERS(bits, file, machine, sections)                                                 \
    do {                                                                                           \
        Elf##bits##_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS##bits, \
                                               ELFDATA2LSB, EV_CURRENT},                           \
                                   .e_type = ET_DYN,                                               \
                                   .e_machine = (machine),                                         \
                                   .e_version = EV_CURRENT,                                        \
                                   .e_shoff = sizeof(Elf64_Ehdr),                                  \
                                   .e_ehsize = sizeof header,                                      \
                                   .e_shentsize = sizeof(Elf##bits##_Shdr),                        \
                                   .e_shnum = SECTION_COUNT,                                       \
                                   .e_shstrndx = 1};                                               \
        memcpy((file), &header, sizeof header);                                                    \
        for (size_t i = 0; i < SECTION_COUNT; i++) {                                               \
            Elf##bits##_Shdr out = {.sh_name = (sections)[i].sh_name,                              \
                                    .sh_type = (sections)[i].sh_type,                              \
                                    .sh_addr = (sections)[i].sh_addr,                              \
                                    .sh_offset = (sections)[i].sh_offset,                          \
                                    .sh_size = (sections)[i].sh_size};                             \
            memcpy((file) + header.e_shoff + i * sizeof out, &out, sizeof out);                    \
        }                                                                                          \
    } while (0)

static GElf_Shdr put_section(struct buffer *file, uint32_t name, uint32_t type,
                             struct cfi_section section) {
    if (section.size == 0)
        return (GElf_Shdr){0};
    buffer_put(file, &(uint64_t){0}, -file->size % 8);
    buffer_put(file, section.data, section.size);
    return (GElf_Shdr){.sh_name = name,
                       .sh_type = type,
                       .sh_addr = section.address,
                       .sh_offset = file->size - section.size,
                       .sh_size = section.size};
}

static int wrap_in_elf(struct cfi *cfi, uint32_t name, struct cfi_section frames,
                       struct cfi_section search_table) {
    const size_t header_bytes = sizeof(Elf64_Ehdr) + SECTION_COUNT * sizeof(Elf64_Shdr);
    if (!buffer_reserve(&cfi->file, header_bytes + frames.size + search_table.size + 128))
        return -ENOMEM;
    memset(cfi->file.data, 0, header_bytes);
    cfi->file.size = header_bytes;
    GElf_Shdr sections[SECTION_COUNT] = {0};
    sections[1] = put_section(&cfi->file, 0, SHT_STRTAB,
                              (struct cfi_section){section_names, sizeof section_names, 0});
    // libdw stops looking for the search table once it has met the frames.
    sections[2] = put_section(&cfi->file, NAME_EH_FRAME_HDR, SHT_PROGBITS, search_table);
    sections[3] = put_section(&cfi->file, name, SHT_PROGBITS, frames);
    if (cfi->arch->word_bytes == 8)
        PUT_HEADERS(64, cfi->file.data, cfi->arch->elf_machine, sections);
    else
        PUT_HEADERS(32, cfi->file.data, cfi->arch->elf_machine, sections);
    elf_version(EV_CURRENT);
    cfi->elf = elf_memory((char *)cfi->file.data, cfi->file.size);
    return cfi->elf ? 0 : -ENOMEM;
}

static int cfi_new(const struct arch *arch, uint32_t name, struct cfi_section frames,
                   struct cfi_section search_table, struct cfi **result) {
    CLEANUP(cfi_freep) struct cfi *cfi = calloc(1, sizeof *cfi);
    if (!cfi)
        return -ENOMEM;
    cfi->arch = arch;
    int r = wrap_in_elf(cfi, name, frames, search_table);
    if (r < 0)
        return r;
    if (name == NAME_EH_FRAME) {
        cfi->tables = dwarf_getcfi_elf(cfi->elf);
    } else {
        cfi->dwarf = dwarf_begin_elf(cfi->elf, DWARF_C_READ, NULL);
        cfi->tables = dwarf_getcfi(cfi->dwarf);
    }
    if (!cfi->tables)
        return -EBADMSG;
    *result = TAKE(cfi);
    return 0;
}

int cfi_new_eh_frame(const struct arch *arch, struct cfi_section frames,
                     struct cfi_section search_table, struct cfi **cfi) {
    return cfi_new(arch, NAME_EH_FRAME, frames, search_table, cfi);
}

int cfi_new_debug_frame(const struct arch *arch, struct cfi_section frames, struct cfi **cfi) {
    return cfi_new(arch, NAME_DEBUG_FRAME, frames, (struct cfi_section){0}, cfi);
}

void cfi_free(struct cfi *cfi) {
    if (!cfi)
        return;
    if (cfi->dwarf)
        dwarf_end(cfi->dwarf);
    else
        dwarf_cfi_end(cfi->tables);
    elf_end(cfi->elf);
    buffer_release(&cfi->file);
    free(cfi);
}

size_t cfi_memory_bytes(const struct cfi *cfi) {
    return cfi ? cfi->file.capacity : 0;
}

static int intern_expression(struct rulebook *book, const Dwarf_Op *operations, size_t count) {
    struct expression expression = {.count = count};
    if (count > EXPRESSION_MAX_OPERATIONS)
        return -EINVAL;
    for (size_t i = 0; i < count; i++)
        expression.operations[i] =
            (struct operation){operations[i].atom, operations[i].number, operations[i].number2};
    return table_intern(&book->expressions, &expression);
}

static bool fits_operand(uint64_t value) {
    return (int64_t)value == (int32_t)value;
}

static int translate_cfa(Dwarf_Frame *frame, struct rulebook *book, struct rule *rule) {
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) < 0 || count == 0)
        return -EINVAL;
    if (count == 1 && operations->atom == DW_OP_bregx && operations->number < ARCH_REGISTERS &&
        fits_operand(operations->number2)) {
        rule->cfa_register = (uint8_t)operations->number;
        rule->cfa_operand = (int32_t)operations->number2;
        return 0;
    }
    rule->flags |= RULE_CFA_EXPRESSION;
    rule->cfa_operand = intern_expression(book, operations, count);
    return MIN(rule->cfa_operand, 0);
}

// libdw spells every kind of rule as an expression. The common ones become plain steps again.
static int translate_location(const Dwarf_Op *operations, size_t count, struct rulebook *book,
                              struct step *step) {
    bool is_value = operations[count - 1].atom == DW_OP_stack_value;
    count -= is_value;
    uint64_t offset = count == 2 ? operations[1].number : 0;
    if (count == 1 && operations->atom == DW_OP_regx && operations->number < ARCH_REGISTERS) {
        step->kind = STEP_REGISTER;
        step->operand = (int32_t)operations->number;
    } else if (operations->atom == DW_OP_call_frame_cfa && fits_operand(offset) &&
               (count == 1 || (count == 2 && operations[1].atom == DW_OP_plus_uconst))) {
        step->kind = is_value ? STEP_CFA_PLUS : STEP_AT_CFA;
        step->operand = (int32_t)offset;
    } else {
        step->kind = is_value ? STEP_EXPRESSION : STEP_AT_EXPRESSION;
        step->operand = intern_expression(book, operations, count);
        return MIN(step->operand, 0);
    }
    return 0;
}

static int translate_register(Dwarf_Frame *frame, const struct arch *arch, int number,
                              struct rulebook *book, struct rule *rule) {
    Dwarf_Op space[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, space, &operations, &count) < 0)
        return -EINVAL;
    if (count == 0) {
        // "Undefined" ends the stack if said of the return address. Of other registers libdw also
        // says it when the table is silent, which means that they are unchanged.
        if (operations && number == rule->ra)
            rule->flags |= RULE_ROOT;
        return 0;
    }
    struct step step = {.target = (uint16_t)number};
    int r = translate_location(operations, count, book, &step);
    if (r < 0 || (number == arch->sp && step.kind == STEP_CFA_PLUS && step.operand == 0))
        return r;
    if (rule->step_count == RULE_MAX_STEPS)
        return -EINVAL;
    rule->steps[rule->step_count++] = step;
    return 0;
}

int cfi_find_rule(struct cfi *cfi, uint64_t address, struct rulebook *book, struct rule *result) {
    CLEANUP(freep) Dwarf_Frame *frame = NULL;
    if (!cfi || dwarf_cfi_addrframe(cfi->tables, address, &frame) != 0)
        return -ENOENT;
    const struct arch *arch = cfi->arch;
    bool is_signal;
    int ra = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    if (ra < 0 || ra >= ARCH_REGISTERS)
        return -EINVAL;
    struct rule rule = {.flags = is_signal ? RULE_SIGNAL : 0, .ra = (uint8_t)ra};
    uint64_t wanted = arch->callee_saved | ARCH_BIT(arch->sp) | ARCH_BIT(ra);
    int r = translate_cfa(frame, book, &rule);
    for (; wanted != 0 && r == 0; wanted &= wanted - 1)
        r = translate_register(frame, arch, __builtin_ctzll(wanted), book, &rule);
    if (r < 0)
        return r;
    rule_mark_frame_record(&rule, arch);
    *result = rule;
    return 0;
}
