#include "client/view/symbols/instruction.h"

#include <capstone.h>
#include <dlfcn.h>
#include <elf.h>

#define QUOTE(text) #text
#define LIBRARY(major) "libcapstone.so." QUOTE(major)

// Relocating capstone's tables would slow the start of every command, so it is loaded on demand.
static void *load(const char *function) {
    static void *library;
    library = library ?: dlopen(LIBRARY(CS_API_MAJOR), RTLD_NOW);
    if (!library)
        die(EXIT_FAILURE, "--insn needs the capstone library: %s", dlerror());
    return dlsym(library, function);
}

#define CAPSTONE(function) ((__typeof__(function) *)load(#function))

// Returns its length, or 0.
static size_t put_assembly(struct buffer *out, unsigned machine, const uint8_t *code, size_t size,
                           uint64_t address) {
    bool arm = machine == EM_AARCH64;
    cs_mode mode = arm ? CS_MODE_ARM : machine == EM_386 ? CS_MODE_32 : CS_MODE_64;
    csh handle;
    if ((!arm && machine != EM_386 && machine != EM_X86_64) ||
        CAPSTONE(cs_open)(arm ? CS_ARCH_ARM64 : CS_ARCH_X86, mode, &handle) != CS_ERR_OK)
        return 0;
    cs_insn *instruction;
    size_t length = 0;
    if (CAPSTONE(cs_disasm)(handle, code, size, address, 1, &instruction) == 1) {
        buffer_printf(out, "%s%s%s ", instruction->mnemonic, *instruction->op_str ? " " : "",
                      instruction->op_str);
        length = instruction->size;
        CAPSTONE(cs_free)(instruction, 1);
    }
    CAPSTONE(cs_close)(&handle);
    return length;
}

void instruction_put(struct buffer *out, unsigned machine, const uint8_t *code, size_t size,
                     uint64_t address) {
    size_t length = put_assembly(out, machine, code, size, address);
    if (length == 0)
        buffer_put_text(out, "(not decoded) ");
    for (size_t i = 0; i < (length ?: size); i++)
        buffer_printf(out, "%c%02x", i == 0 ? '[' : ' ', code[i]);
    buffer_put_text(out, "]");
}
