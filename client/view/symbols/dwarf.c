// libdw's own lookups need .debug_aranges, which clang leaves out, and walk a whole unit for each
// address. So units and their functions are sorted by address once.
#include "client/view/symbols/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <libgen.h>
#include <sys/stat.h>

#define MAX_NESTING 256

struct die_range {
    uint64_t start;
    uint64_t end;
    Dwarf_Die die;
    uint32_t unit; // Counts units, each of which may have many ranges.
};

static void add_ranges(struct table *ranges, Dwarf_Die *die, uint32_t unit) {
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        // Code that the linker dropped is left at address 0 or 1, where it would cover live code.
        if (start > 1 && end > start)
            must(table_append(ranges, &(struct die_range){start, end, *die, unit}));
}

static int compare_ranges(const void *left, const void *right) {
    const struct die_range *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

static int compare_address(const void *address, const void *item) {
    const struct die_range *range = item;
    uint64_t wanted = *(const uint64_t *)address;
    return (wanted >= range->end) - (wanted < range->start);
}

static struct die_range *find_range(const struct table *ranges, uint64_t address) {
    return ranges->count > 0
               ? bsearch(&address, ranges->rows, ranges->count, ranges->row_bytes, compare_address)
               : NULL;
}

// Debug files that share parts name a further file, which libdw opens whatever it is, and so would
// wait for a FIFO. A relative name is from the folder of the file that FD has open.
static bool links_to_special_file(Dwarf *dwarf, int fd) {
    const char *name;
    const void *build_id;
    if (dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &build_id) <= 0)
        return false;
    CLEANUP(buffer_release) struct buffer link = {0}, path = {0};
    buffer_printf(&link, "/proc/self/fd/%d", fd);
    CLEANUP(freep) char *own_path = realpath(buffer_text(&link), NULL);
    if (*name != '/' && own_path)
        buffer_printf(&path, "%s/", dirname(own_path));
    buffer_put_text(&path, name);
    struct stat status;
    return stat(buffer_text(&path), &status) == 0 && !S_ISREG(status.st_mode);
}

bool dwarf_index_open(struct dwarf_index *index, Elf *elf, int fd) {
    *index = (struct dwarf_index){.dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL),
                                  .units = TABLE_OF(struct die_range)};
    if (index->dwarf && links_to_special_file(index->dwarf, fd))
        dwarf_end(TAKE(index->dwarf));
    Dwarf_Die die;
    uint32_t count = 0;
    for (Dwarf_CU *unit = NULL;
         index->dwarf && dwarf_get_units(index->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        uint32_t before = index->units.count;
        add_ranges(&index->units, &die, count);
        count += index->units.count > before;
    }
    table_sort(&index->units, compare_ranges);
    index->functions = NEW_ARRAY(struct table, index->units.count);
    return index->units.count > 0;
}

void dwarf_index_release(struct dwarf_index *index) {
    for (uint32_t i = 0; i < index->units.count; i++)
        table_release(&index->functions[i]);
    free(index->functions);
    table_release(&index->units);
    dwarf_end(index->dwarf);
    *index = (struct dwarf_index){0};
}

static void add_functions(struct table *functions, Dwarf_Die *parent, int nesting) {
    Dwarf_Die die;
    for (int r = dwarf_child(parent, &die); r == 0 && nesting < MAX_NESTING;
         r = dwarf_siblingof(&die, &die)) {
        if (dwarf_tag(&die) == DW_TAG_subprogram)
            add_ranges(functions, &die, 0);
        add_functions(functions, &die, nesting + 1);
    }
}

static const char *function_name(Dwarf_Die *die) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
                                ?: dwarf_attr_integrate(die, DW_AT_name, &attribute));
}

static void set_call_site(Dwarf_Die *unit, Dwarf_Die *call, struct source_place *caller) {
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    size_t count;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0 &&
        dwarf_getsrcfiles(unit, &files, &count) == 0) {
        caller->file = dwarf_filesrc(files, file, NULL, NULL);
        caller->line = (uint32_t)line;
    }
}

// Moves SCOPE to its child that holds the address.
static bool descend(Dwarf_Die *scope, uint64_t address) {
    Dwarf_Die die;
    for (int r = dwarf_child(scope, &die); r == 0; r = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, address) > 0) {
            *scope = die;
            return true;
        }
    }
    return false;
}

uint32_t dwarf_index_find(struct dwarf_index *index, uint64_t address,
                          struct source_place places[MAX_INLINE_DEPTH]) {
    struct die_range *unit = find_range(&index->units, address);
    if (!unit)
        return 0;
    struct table *functions = &index->functions[unit->unit];
    if (functions->row_bytes == 0) {
        *functions = TABLE_OF(struct die_range);
        add_functions(functions, &unit->die, 0);
        table_sort(functions, compare_ranges);
    }
    struct die_range *function = find_range(functions, address);
    Dwarf_Die scope = function ? function->die : unit->die;
    uint32_t count = 1;
    places[0] = (struct source_place){function ? function_name(&scope) : NULL};
    while (function && descend(&scope, address)) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        set_call_site(&unit->die, &scope, &places[count - 1]);
        if (count == MAX_INLINE_DEPTH)
            return count;
        places[count++] = (struct source_place){function_name(&scope)};
    }
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    int number;
    if (line && dwarf_lineno(line, &number) == 0) {
        places[count - 1].file = dwarf_linesrc(line, NULL, NULL);
        places[count - 1].line = (uint32_t)number;
    }
    return count;
}
