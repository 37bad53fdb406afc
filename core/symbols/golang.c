#include "core/symbols/golang.h"

#include "core/base/cursor.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
#define MODULE_WORD_TEXT 22 // After a pointer, six slices and three words.

// The header's words, after its first 8 bytes.
enum {
    WORD_FUNCTIONS,
    WORD_FILES,
    WORD_TEXT,
    WORD_NAMES,
    WORD_VALUES = 6,
    WORD_INDEX,
    WORDS
};
enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    FLAG_KEEPS_FP = 256 // Ours: it moves to another stack, and leaves the frame pointers linked.
};

// A prologue or an epilogue is shorter than this.
#define FRAME_CHANGE_BYTES 12

static const struct {
    const char *name;
    uint32_t flag;
} runtime_functions[] = {
    // The scheduler's stack starts here. The goroutine that came through may be parked or moved.
    {"runtime.mcall", FLAG_TOP_FRAME},      {"runtime.morestack", FLAG_TOP_FRAME},
    {"runtime.systemstack", FLAG_KEEPS_FP}, {"runtime.asmcgocall", FLAG_KEEPS_FP},
    {"runtime.nanotime1", FLAG_KEEPS_FP},   {"time.now", FLAG_KEEPS_FP},
};

struct function {
    uint32_t start; // From the start of the text.
    uint32_t size;
    uint32_t steps; // Where its frame sizes start in golang->steps.
    uint32_t flags;
};

struct golang {
    const struct arch *arch;
    uint64_t text;
    uint32_t quantum;
    struct function *functions;
    size_t count;
    struct buffer steps;
};

DEFINE_CLEANUP(struct golang, golang_free)

void golang_free(struct golang *golang) {
    if (!golang)
        return;
    free(golang->functions);
    buffer_release(&golang->steps);
    free(golang);
}

size_t golang_memory_bytes(const struct golang *golang) {
    return golang ? golang->count * sizeof *golang->functions + golang->steps.capacity : 0;
}

static struct cursor cursor_at(const Elf_Data *table, uint64_t offset) {
    struct cursor cursor = cursor_over(table->d_buf, table->d_size);
    cursor_take(&cursor, offset);
    return cursor;
}

static uint64_t read_word(struct cursor *cursor, size_t word_bytes) {
    return word_bytes == 8 ? cursor_u64(cursor) : cursor_u32(cursor);
}

// Copies the pairs of (change of frame size, length of code) up to the zero that ends them.
static void copy_steps(struct cursor steps, struct buffer *out) {
    const uint8_t *start = steps.at;
    for (bool first = true; (cursor_varint(&steps) != 0 || first) && !steps.failed; first = false)
        cursor_varint(&steps);
    buffer_put(out, start, (size_t)(steps.at - start));
}

static int add_function(struct golang *golang, const Elf_Data *table, const uint64_t *words,
                        uint32_t magic, struct symbols *symbols) {
    struct cursor index = cursor_at(table, words[WORD_INDEX] + golang->count * 8);
    uint32_t start = cursor_u32(&index), offset = cursor_u32(&index), end = cursor_u32(&index);
    struct cursor record = cursor_at(table, words[WORD_INDEX] + offset + 4);
    struct cursor name = cursor_at(table, words[WORD_NAMES] + cursor_u32(&record));
    cursor_take(&record, 8);
    uint32_t steps = cursor_u32(&record);
    cursor_take(&record, magic == MAGIC_1_18 ? 16 : 20);
    uint32_t flags = cursor_u32(&record) >> 8 & 0xff;
    const char *text = cursor_string(&name);
    size_t length = strlen(text);
    if (index.failed || record.failed || name.failed || end < start || length > 64 * KIB ||
        golang->steps.size > table->d_size ||
        (symbols && symbols->names.size > 4 * table->d_size + MIB))
        return -EBADMSG;
    for (size_t i = 0; i < ARRAY_SIZE(runtime_functions) && (flags & FLAG_WRITES_SP); i++)
        if (streq(text, runtime_functions[i].name))
            flags |= runtime_functions[i].flag;
    golang->functions[golang->count++] = (struct function){
        start, end - start, (uint32_t)golang->steps.size, flags | (steps ? 0 : FLAG_WRITES_SP)};
    if (steps != 0)
        copy_steps(cursor_at(table, words[WORD_VALUES] + steps), &golang->steps);
    if (!symbols)
        return 0;
    return symbols_add(symbols, golang->text + start, end - start, RANK_LOCAL, text, length);
}

// In a position-independent program a word may be left for the loader to fill in.
static uint64_t find_relocated_word(const struct elf_file *file, uint64_t address) {
    GElf_Shdr header;
    GElf_Rela relocation;
    Elf_Data *data = elf_file_read(elf_file_find(file, NULL, SHT_RELA, &header));
    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
        if (relocation.r_offset == address)
            return (uint64_t)relocation.r_addend;
    return 0;
}

// Since Go 1.26 the header's word is empty, and only the runtime's moduledata has the address.
static uint64_t find_text(const struct elf_file *file, uint64_t word_address, size_t word_bytes) {
    GElf_Shdr header;
    Elf_Data *module = elf_file_read_named(file, ".go.module", &header);
    if (!module)
        return find_relocated_word(file, word_address);
    struct cursor cursor = cursor_at(module, MODULE_WORD_TEXT * word_bytes);
    return read_word(&cursor, word_bytes)
               ?: find_relocated_word(file, header.sh_addr + MODULE_WORD_TEXT * word_bytes);
}

int golang_load(const struct elf_file *file, struct symbols *symbols, struct golang **result) {
    GElf_Shdr section;
    Elf_Data *table = elf_file_read_named(file, ".gopclntab", &section)
                          ?: elf_file_read_named(file, ".data.rel.ro.gopclntab", &section);
    if (!table || !file->arch)
        return 0;
    struct cursor header = cursor_at(table, 0);
    uint32_t magic = cursor_u32(&header), sizes = cursor_u32(&header), word_bytes = sizes >> 24;
    uint64_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = read_word(&header, word_bytes);
    if (header.failed || (magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
        words[WORD_FUNCTIONS] > table->d_size / 8)
        return 0;

    CLEANUP(golang_freep) struct golang *golang = calloc(1, sizeof *golang);
    if (!golang ||
        !(golang->functions = calloc(words[WORD_FUNCTIONS] + 1, sizeof(struct function))))
        return -ENOMEM;
    golang->arch = file->arch;
    golang->quantum = sizes >> 16 & 0xff;
    golang->text = words[WORD_TEXT]
                       ?: find_text(file, section.sh_addr + 8 + WORD_TEXT * word_bytes, word_bytes);
    int r = golang->text != 0 ? 0 : -EBADMSG;
    while (golang->count < words[WORD_FUNCTIONS] && r == 0)
        r = add_function(golang, table, words, magic, symbols);
    if (r == -ENOMEM || golang->steps.failed)
        return -ENOMEM;
    if (r == 0)
        *result = TAKE(golang);
    return 0;
}

static int compare_to_function(const void *key, const void *item) {
    const struct function *function = item;
    uint64_t offset = *(const uint64_t *)key;
    return offset < function->start ? -1 : offset - function->start >= function->size;
}

static int64_t find_frame_bytes(const struct golang *golang, const struct function *function,
                                uint64_t offset) {
    struct cursor steps = cursor_over(golang->steps.data, golang->steps.size);
    cursor_take(&steps, function->steps);
    int64_t bytes = -1;
    for (uint64_t end = function->start; end <= offset;) {
        uint32_t zigzag = (uint32_t)cursor_varint(&steps);
        if (steps.failed || (zigzag == 0 && end > function->start))
            return -1;
        bytes += (int32_t)(zigzag >> 1 ^ -(zigzag & 1));
        end += (uint64_t)(uint32_t)cursor_varint(&steps) * golang->quantum;
    }
    return bytes;
}

static int find_rule_across_stacks(const struct golang *golang, const struct function *function,
                                   uint64_t offset, struct rule *rule) {
    int64_t bytes = find_frame_bytes(golang, function, offset);
    if (golang->arch != &arch_x86_64 || !(function->flags & FLAG_KEEPS_FP) || bytes < 0 ||
        bytes != find_frame_bytes(golang, function, offset - FRAME_CHANGE_BYTES) ||
        bytes != find_frame_bytes(golang, function, offset + FRAME_CHANGE_BYTES))
        return -EINVAL;
    *rule = rule_frame_pointer(golang->arch);
    // Before Go 1.21, some of these made no frame.
    rule->flags = RULE_OTHER_STACK | (bytes > 0 ? RULE_FRAME_RECORD : 0);
    return 0;
}

int golang_find_rule(const struct golang *golang, uint64_t address, struct rule *rule) {
    uint64_t offset = golang ? address - golang->text : 0;
    const struct function *function = golang ? bsearch(&offset, golang->functions, golang->count,
                                                       sizeof *function, compare_to_function)
                                             : NULL;
    if (!function)
        return -ENOENT;
    const struct arch *arch = golang->arch;
    if (function->flags & FLAG_TOP_FRAME) {
        *rule = (struct rule){.flags = RULE_ROOT};
        return 0;
    }
    if (function->flags & FLAG_WRITES_SP)
        return find_rule_across_stacks(golang, function, offset, rule);
    int64_t bytes = find_frame_bytes(golang, function, offset);
    if (bytes < 0 || bytes > INT32_MAX / 2)
        return -EINVAL;
    *rule = rule_fixed_frame(arch, (int32_t)bytes);
    if (bytes > 0 && !arch->call_pushes_ra) {
        rule->steps[rule->step_count++] = (struct step){arch->ra, STEP_AT_CFA, (int32_t)-bytes};
    } else if (bytes > 0 && arch == &arch_x86_64) {
        rule->steps[rule->step_count++] = (struct step){arch->fp, STEP_AT_CFA, -16};
        rule->flags |= RULE_FRAME_RECORD;
    }
    return 0;
}
