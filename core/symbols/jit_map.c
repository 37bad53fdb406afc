#include "core/symbols/jit_map.h"

#include "core/base/io.h"
#include "core/base/text.h"
#include "core/format/chunk.h"
#include "core/symbols/jit_name.h"

#define PIECE_BYTES (64 * KIB)
#define MAX_ENTRIES (1024 * KIB)
#define MAX_RECENT 16384
#define RECENT_ENTRY_BYTES 80 // A range and its tree node.
// Up to here, names are read with their lines, so a small map outlives its file.
#define EAGER_FILE_BYTES MIB
#define MAX_NAME_BYTES (4 * MIB)
#define MAX_LINE_BYTES (CHUNK_MAX_STRING_BYTES + 64)

// A line is known by its offset from first_offset.
struct entry {
    uint64_t start;
    uint32_t size;
    uint32_t line;
};

struct named_line {
    uint32_t line;
    uint32_t name;
};

struct line {
    uint64_t start;
    uint64_t end;
    char *name;
};

void jit_map_init(struct jit_map *map) {
    *map = (struct jit_map){.sorted = TABLE_OF(struct entry),
                            .named = TABLE_KEYED(struct named_line, name)};
}

static void forget_names(struct jit_map *map) {
    table_release(&map->named);
    strings_release(&map->names);
}

void jit_map_release(struct jit_map *map) {
    uint32_t edition = map->edition;
    table_release(&map->sorted);
    ranges_release(&map->recent);
    forget_names(map);
    jit_map_init(map);
    map->edition = edition + 1;
}

size_t jit_map_memory_bytes(const struct jit_map *map) {
    return map->sorted.count * sizeof(struct entry) + map->recent.count * RECENT_ENTRY_BYTES +
           table_memory_bytes(&map->named) + strings_memory_bytes(&map->names);
}

static int digit_value(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    char lower = (char)(digit | 0x20);
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

// strtoull would be most of the cost of reading a map.
static bool parse_hex(char **text, uint64_t *result) {
    char *at = *text;
    uint64_t value = 0;
    while (*at == ' ' || *at == '\t')
        at++;
    if (at[0] == '0' && (at[1] == 'x' || at[1] == 'X'))
        at += 2;
    const char *first = at;
    for (int digit; (digit = digit_value(*at)) >= 0 && value >> 60 == 0; at++)
        value = value << 4 | (uint64_t)digit;
    *text = at;
    *result = value;
    return at > first && (*at == ' ' || *at == '\t');
}

static bool parse_line(char *text, struct line *line) {
    uint64_t size;
    if (!parse_hex(&text, &line->start) || !parse_hex(&text, &size))
        return false;
    line->end = line->start + size;
    line->name = text;
    return size <= UINT32_MAX && line->end > line->start;
}

static int keep_name(struct jit_map *map, uint32_t line, char *text) {
    text[strnlen(text, CHUNK_MAX_STRING_BYTES)] = 0;
    char *name = text_trim(text);
    jit_name_scrub(name);
    if (map->names.text.size > MAX_NAME_BYTES)
        forget_names(map);
    int id = strings_intern(&map->names, name);
    if (id < 0)
        return id;
    int row = table_intern(&map->named, &(struct named_line){.line = line, .name = (uint32_t)id});
    return row < 0 ? row : id;
}

static uint64_t end_of(const struct entry *entry) {
    return entry->start + entry->size;
}

struct merge {
    const struct entry *old; // The first that has not been copied whole.
    const struct entry *old_end;
    uint64_t done; // The address up to which `out` is final.
    struct table out;
    bool failed;
};

static void put_entry(struct merge *merge, uint64_t start, uint64_t end, uint32_t line) {
    struct entry entry = {.start = start, .size = (uint32_t)(end - start), .line = line};
    if (start < end && table_append(&merge->out, &entry) < 0)
        merge->failed = true;
}

static void copy_old_until(struct merge *merge, uint64_t address) {
    for (; merge->old < merge->old_end; merge->old++) {
        const struct entry *old = merge->old;
        put_entry(merge, MAX(old->start, merge->done), MIN(end_of(old), address), old->line);
        if (end_of(old) > address)
            return;
    }
}

static void merge_range(void *context, const struct range *range) {
    struct merge *merge = context;
    copy_old_until(merge, range->start);
    put_entry(merge, range->start, range->end, (uint32_t)range->owner);
    merge->done = range->end;
}

static int merge_recent(struct jit_map *map) {
    struct merge merge = {.out = TABLE_OF(struct entry)};
    // Forgetting older lines can only leave addresses unknown.
    if (map->sorted.count > 0 && map->sorted.count < MAX_ENTRIES) {
        merge.old = map->sorted.rows;
        merge.old_end = merge.old + map->sorted.count;
    }
    ranges_visit(&map->recent, merge_range, &merge);
    copy_old_until(&merge, UINT64_MAX);
    table_release(&map->sorted);
    ranges_release(&map->recent);
    map->sorted = merge.out;
    return merge.failed ? -ENOMEM : 0;
}

// Code is mostly laid out in the order in which it is written.
static bool follows_all(const struct jit_map *map, const struct line *line) {
    uint32_t count = map->sorted.count;
    if (count >= MAX_ENTRIES || ranges_find_overlap(&map->recent, line->start, line->end))
        return false;
    return count == 0 || line->start >= end_of(table_row(&map->sorted, count - 1));
}

static int add_line(struct jit_map *map, char *text, uint64_t offset) {
    uint32_t number = (uint32_t)(offset - map->first_offset);
    struct line line;
    if (!parse_line(text, &line))
        return 0;
    if (offset < EAGER_FILE_BYTES && keep_name(map, number, line.name) < 0)
        return -ENOMEM;
    if (follows_all(map, &line)) {
        struct entry entry = {
            .start = line.start, .size = (uint32_t)(line.end - line.start), .line = number};
        return table_append(&map->sorted, &entry) < 0 ? -ENOMEM : 0;
    }
    int r = ranges_insert(&map->recent,
                          (struct range){.start = line.start, .end = line.end, .owner = number});
    return r == 0 && map->recent.count >= MAX_RECENT ? merge_recent(map) : r;
}

static bool read_last_bytes(const struct jit_map *map, int fd, uint8_t *bytes) {
    size_t count = (size_t)MIN(sizeof map->last_bytes, map->next_offset);
    memset(bytes, 0, sizeof map->last_bytes);
    return io_pread_all(fd, bytes, count, map->next_offset - count) == 0;
}

static int read_lines(struct jit_map *map, int fd, uint64_t size) {
    char piece[PIECE_BYTES];
    // Reading that starts in the middle of a line passes over the rest of it.
    bool is_in_line = map->first_offset > 0 && map->next_offset == map->first_offset;
    for (uint64_t offset = map->next_offset; offset < size;) {
        size_t count = (size_t)MIN(sizeof piece, size - offset);
        size_t done = 0;
        int r = io_pread_all(fd, piece, count, offset);
        for (char *end; r == 0 && (end = memchr(piece + done, '\n', count - done));) {
            *end = 0;
            if (!is_in_line)
                r = add_line(map, piece + done, offset + done);
            is_in_line = false;
            done = (size_t)(end + 1 - piece);
        }
        if (r < 0)
            return r;
        // An unfinished last line waits for its end. One that fills a whole piece is junk.
        if (done == 0 && count < sizeof piece)
            break;
        is_in_line = done == 0;
        offset += is_in_line ? count : done;
        if (!is_in_line)
            map->next_offset = offset;
    }
    return 0;
}

static bool has_only_grown(const struct jit_map *map, int fd, uint64_t size) {
    uint8_t bytes[sizeof map->last_bytes];
    return size >= map->next_offset && read_last_bytes(map, fd, bytes) &&
           memcmp(bytes, map->last_bytes, sizeof bytes) == 0;
}

int jit_map_update(struct jit_map *map, int fd, uint64_t size) {
    if (!has_only_grown(map, fd, size) || size - map->first_offset > JIT_MAP_MAX_BYTES) {
        jit_map_release(map);
        // That leaves room to grow before all of it has to be read again.
        if (size > JIT_MAP_MAX_BYTES)
            map->first_offset = size - JIT_MAP_MAX_BYTES / 4 * 3;
        map->next_offset = map->first_offset;
    }
    int r = read_lines(map, fd, size);
    if (r == 0 && !read_last_bytes(map, fd, map->last_bytes))
        r = -ENODATA;
    if (r < 0)
        jit_map_release(map);
    return r;
}

static int compare_address(const void *key, const void *row) {
    uint64_t address = *(const uint64_t *)key;
    const struct entry *entry = row;
    return address < entry->start ? -1 : address >= end_of(entry);
}

int jit_map_find(const struct jit_map *map, uint64_t address) {
    const struct range *range = ranges_find(&map->recent, address);
    if (range)
        return (int)range->owner;
    if (map->sorted.count == 0)
        return -ENOENT;
    const struct entry *entry =
        bsearch(&address, map->sorted.rows, map->sorted.count, sizeof *entry, compare_address);
    return entry ? (int)entry->line : -ENOENT;
}

static int read_name(struct jit_map *map, int fd, uint32_t number, uint64_t address) {
    char text[MAX_LINE_BYTES + 1];
    struct line line;
    ssize_t count = pread(fd, text, MAX_LINE_BYTES, (off_t)(map->first_offset + number));
    if (count <= 0)
        return -ENODATA;
    char *end = memchr(text, '\n', (size_t)count);
    if (!end && count < MAX_LINE_BYTES)
        return -ENODATA;
    text[end ? end - text : count] = 0;
    if (!parse_line(text, &line) || address < line.start || address >= line.end)
        return -ESTALE;
    return keep_name(map, number, line.name);
}

const char *jit_map_name(struct jit_map *map, int fd, int line, uint64_t address) {
    uint32_t number = (uint32_t)line;
    int row = table_find(&map->named, &number);
    if (row >= 0) {
        const struct named_line *named = table_row(&map->named, (uint32_t)row);
        return strings_get(&map->names, named->name);
    }
    int id = fd < 0 ? -EBADF : read_name(map, fd, number, address);
    return id < 0 ? NULL : strings_get(&map->names, (uint32_t)id);
}
