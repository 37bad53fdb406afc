// Chooses an address's unwind rule: from a table if there is one, else from what can be proven.
#include "core/symbols/image_private.h"
#include "core/unwind/infer.h"

// Start-up code without tables: glibc's loader, and all of musl's. Its calls lie this near the
// entry.
#define ENTRY_CODE_BYTES 64
#define LANDING_PAD_BYTES 4
#define MAX_PROLOGUE_BYTES 256
#define MAX_NAMELESS_FUNCTION_BYTES (16 * KIB)

struct query {
    const struct image *image;
    const struct image_source *source;
    uint64_t offset;
    uint64_t address;
    bool is_call;
    const struct image_segment *segment;
    const struct symbol *symbol;
};

static bool read_code(const struct query *query, uint64_t offset, void *data, size_t size) {
    return query->source->read_code(query->source->context, offset, data, size);
}

// Whether the expected code starts at OFFSET, or up to BEHIND before it.
static bool has_code(const struct query *query, const struct arch_code *expected, uint64_t offset,
                     size_t behind) {
    uint8_t code[2 * sizeof expected->bytes];
    size_t size = behind + expected->size;
    return expected->size > 0 && read_code(query, offset - behind, code, size) &&
           memmem(code, size, expected->bytes, expected->size);
}

// Looks at the start of the function, or without a symbol at the code before the address.
static bool has_set_frame_pointer(const struct query *query) {
    const struct arch *arch = query->image->arch;
    uint8_t code[MAX_NAMELESS_FUNCTION_BYTES], next;
    uint64_t behind = query->symbol ? query->address - query->symbol->start
                                    : MIN(query->offset - query->segment->offset, sizeof code);
    size_t size = (size_t)MIN(behind, query->symbol ? MAX_PROLOGUE_BYTES : sizeof code);
    if (!read_code(query, query->offset - behind, code, size))
        return false;
    // At x86's `ret` the caller's frame pointer is back already.
    if (!query->is_call && arch->call_pushes_ra &&
        (!read_code(query, query->offset, &next, 1) || next == 0xc3))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(arch->set_fp); i++)
        if (arch->set_fp[i].size > 0 &&
            memmem(code, size, arch->set_fp[i].bytes, arch->set_fp[i].size))
            return true;
    return false;
}

static int find_in_tables(const struct query *query, struct rulebook *book, struct rule *rule) {
    const struct image *image = query->image;
    int r = golang_find_rule(image->golang, query->address, rule);
    if (r == -ENOENT)
        r = cfi_find_rule(image->eh_frame, query->address, book, rule);
    if (r == -ENOENT)
        r = cfi_find_rule(image->debug_frame, query->address, book, rule);
    return r;
}

static struct infer_code code_of(const struct query *query) {
    const struct symbol *symbol = query->symbol;
    uint64_t start = symbol ? query->offset - query->address + symbol->start : 0;
    return (struct infer_code){.read = query->source->read_code,
                               .context = query->source->context,
                               .start = query->segment->offset,
                               .end = query->segment->offset + query->segment->size,
                               .function_start = start,
                               .function_end =
                                   symbol && symbol->size > 0 ? start + symbol->size : 0};
}

static int find_in_code(const struct query *query, const struct infer_code *code,
                        struct rule *rule) {
    const struct arch *arch = query->image->arch;
    const struct symbol *symbol = query->symbol;
    if (arch == &arch_aarch64 && symbol && !query->is_call &&
        infer_aarch64_rule(code, query->offset, rule) == 0)
        return 0;
    int r = arch == &arch_x86_64
                ? infer_x86_64_rule(code, query->offset + query->is_call, query->is_call, rule)
                : -ENOENT;
    const struct step *slot = r == 0 ? rule_find_slot(rule, arch->fp) : NULL;
    if (slot && query->is_call && slot->operand == -2 * arch->word_bytes &&
        has_set_frame_pointer(query))
        rule->flags |= RULE_FRAME_RECORD;
    if (r != -ENOENT || !symbol || !has_set_frame_pointer(query))
        return r;
    *rule = rule_frame_pointer(arch);
    return 0;
}

static bool is_near_entry(const struct query *query) {
    const struct image *image = query->image;
    const struct symbol *symbol = query->symbol ?: symbols_find(&image->symbols, image->entry);
    if (image->entry == 0 || query->address - image->entry >= ENTRY_CODE_BYTES)
        return false;
    return !symbol || symbol->size == 0 ||
           (symbol == query->symbol && symbol->start <= image->entry);
}

static bool starts_a_stack(const struct query *query) {
    const struct arch *arch = query->image->arch;
    uint64_t next = query->offset + 1;
    return has_code(query, &arch->thread_call, next - arch->thread_call.size, 0) ||
           has_code(query, &arch->context_return, next + LANDING_PAD_BYTES, LANDING_PAD_BYTES);
}

static int find_without_tables(const struct query *query, struct rule *rule) {
    const struct image *image = query->image;
    const struct arch *arch = image->arch;
    const struct symbol *symbol = query->symbol;
    bool is_start_up = is_near_entry(query);
    if (!is_start_up && symbol && !query->is_call &&
        (symbol->rank == RANK_STUB || (symbol->start == query->address &&
                                       !strstr(symbols_name(&image->symbols, symbol), ".cold")))) {
        *rule = rule_fixed_frame(arch, 0);
        return 0;
    }
    // Nothing moves sp on the way back from a handler, until the kernel restores it.
    if (!query->is_call && has_code(query, &arch->sigreturn, query->offset, arch->sigreturn.size)) {
        *rule = (struct rule){.flags = RULE_SIGNAL | RULE_SIGCONTEXT | RULE_INFERRED};
        return 0;
    }
    struct infer_code code = code_of(query);
    int r = find_in_code(query, &code, rule);
    if (r != -ENOENT)
        return r;
    if (is_start_up || (query->is_call && starts_a_stack(query))) {
        *rule = (struct rule){.flags = RULE_ROOT};
        return 0;
    }
    return arch == &arch_x86_64 && query->is_call
               ? infer_x86_64_rule_from_start(&code, query->offset + 1, rule)
               : -ENOENT;
}

// A handler returns to the first byte of a trampoline, so the byte before may be anything.
static bool find_trampoline(const struct query *query, struct rulebook *book, struct rule *rule) {
    struct query next = *query;
    struct rule found = {.flags = RULE_SIGNAL | RULE_SIGCONTEXT};
    next.address++;
    if (!has_code(query, &query->image->arch->sigreturn, query->offset + 1, 0) &&
        (find_in_tables(&next, book, &found) < 0 || !(found.flags & RULE_SIGNAL)))
        return false;
    *rule = found;
    return true;
}

static int find_rule(const struct query *query, struct rulebook *book, struct rule *rule) {
    if (!query->image->arch)
        return -ENOENT;
    int r = find_in_tables(query, book, rule);
    if (query->is_call && r != -ENOMEM &&
        (r < 0 || (symbols_find(&query->image->symbols, query->address + 1) != query->symbol &&
                   !(rule->flags & RULE_SIGNAL))) &&
        find_trampoline(query, book, rule))
        return 0;
    return r == -ENOENT ? find_without_tables(query, rule) : r;
}

int image_describe(const struct image *image, const struct image_source *source, uint64_t offset,
                   bool is_call, struct rulebook *book, struct image_site *site) {
    const struct image_segment *segment = image->segments, *end = segment + image->segment_count;
    while (segment < end && offset - segment->offset >= segment->size)
        segment++;
    *site = (struct image_site){.name = "", .truncation = TRUNCATION_NO_TABLES};
    if (segment == end)
        return 0;

    struct query query = {image,   source, offset, offset - segment->offset + segment->address,
                          is_call, segment};
    query.symbol = symbols_find(&image->symbols, query.address);
    int r = find_rule(&query, book, &site->rule);
    if (r == -ENOMEM)
        return r;
    if (r != -ENOENT)
        site->truncation = r == 0 ? TRUNCATION_NONE : TRUNCATION_BAD_RULE;
    // No call led to a signal trampoline, so the address to name is the one returned to.
    if (r == 0 && is_call && (site->rule.flags & RULE_SIGNAL))
        query.symbol = symbols_find(&image->symbols, query.address + 1);
    if (query.symbol)
        site->name = symbols_name(&image->symbols, query.symbol);
    return 0;
}
