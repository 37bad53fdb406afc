// usage: compare_inference FILE
// At each call in an x86_64 file, infers a rule as if it had neither tables nor symbols, and checks
// that against its tables. Prints counts as JSON, and each disagreement on standard error.
#include "core/symbols/elf_file.h"
#include "core/unwind/cfi.h"
#include "core/unwind/infer.h"

#include <Zydis/Zydis.h>
#include <fcntl.h>

static bool read_text(void *text, uint64_t offset, void *data, size_t size) {
    return memcpy(data, (const char *)text + offset, size);
}

static bool agrees(const struct rule *inferred, const struct rule *known) {
    // A frame can be found from sp as well as from fp, and then the two can't be compared.
    if (inferred->cfa_register != known->cfa_register)
        return true;
    for (size_t i = 0; i < inferred->step_count; i++) {
        const struct step *slot = rule_find_slot(known, inferred->steps[i].target);
        if (slot && inferred->steps[i].kind == STEP_AT_CFA &&
            slot->operand != inferred->steps[i].operand)
            return false;
    }
    return inferred->cfa_operand == known->cfa_operand;
}

int main(int argc, char **argv) {
    CLEANUP(elf_file_release) struct elf_file file = {0};
    CLEANUP(rulebook_release) struct rulebook book = RULEBOOK_INIT;
    GElf_Shdr text_header, frames_header;
    struct cfi *cfi;
    if (argc != 2 || elf_file_open(&file, open(argv[1], O_RDONLY | O_CLOEXEC)) < 0)
        return 2;
    Elf_Data *text = elf_file_read_named(&file, ".text", &text_header);
    Elf_Data *frames = elf_file_read_named(&file, ".eh_frame", &frames_header);
    if (!text || !frames ||
        cfi_new_eh_frame(&arch_x86_64,
                         (struct cfi_section){frames->d_buf, frames->d_size, frames_header.sh_addr},
                         (struct cfi_section){0}, &cfi) < 0)
        return 1;

    const struct infer_code code = {read_text, text->d_buf, .end = text->d_size};
    size_t calls = 0, to_return = 0, from_start = 0, disagreements = 0;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (uint64_t offset = 0; offset < code.end;) {
        ZydisDecodedInstruction instruction;
        struct rule known, inferred;
        bool is_valid = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
            &decoder, NULL, (char *)text->d_buf + offset, code.end - offset, &instruction));
        offset += is_valid ? instruction.length : 1;
        uint64_t address = text_header.sh_addr + offset;
        if (!is_valid || instruction.mnemonic != ZYDIS_MNEMONIC_CALL ||
            cfi_find_rule(cfi, address - 1, &book, &known) < 0 ||
            (known.flags & (RULE_ROOT | RULE_CFA_EXPRESSION)))
            continue;
        calls++;
        if (infer_x86_64_rule(&code, offset, true, &inferred) == 0)
            to_return++;
        else if (infer_x86_64_rule_from_start(&code, offset, &inferred) == 0)
            from_start++;
        else
            continue;
        if (!agrees(&inferred, &known)) {
            disagreements++;
            fprintf(stderr, "%jx: %d for %d\n", (uintmax_t)address, inferred.cfa_operand,
                    known.cfa_operand);
        }
    }
    printf("{\"calls\": %zu, \"to_return\": %zu, \"from_start\": %zu, \"disagreements\": %zu}\n",
           calls, to_return, from_start, disagreements);
    cfi_free(cfi);
    return 0;
}
