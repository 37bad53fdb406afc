#include "core/symbols/jit_map.h"

#include "core/base/io.h"
#include "core/base/text.h"
#include "core/format/chunk.h"

#include <ctype.h>

#define PIECE_BYTES (64 * KIB)
#define MAX_ENTRIES (512 * KIB)
#define ENTRY_BYTES 80 // A range and its tree node.

void jit_map_release(struct jit_map *map) {
    ranges_release(&map->ranges);
    strings_release(&map->names);
    *map = (struct jit_map){0};
}

size_t jit_map_memory_bytes(const struct jit_map *map) {
    return map->ranges.count * ENTRY_BYTES + strings_memory_bytes(&map->names);
}

static bool parse_hex(char **text, uint64_t *value) {
    *text += strspn(*text, " \t");
    if (!isxdigit((unsigned char)**text))
        return false;
    *value = strtoull(*text, text, 16);
    return **text == ' ' || **text == '\t';
}

static int add_line(struct jit_map *map, char *line) {
    uint64_t start, size;
    if (!parse_hex(&line, &start) || !parse_hex(&line, &size) || start + size <= start)
        return 0;
    char *name = text_trim(line);
    name[strnlen(name, CHUNK_MAX_STRING_BYTES)] = 0;
    // Forgetting older lines can only leave addresses unknown.
    if (map->ranges.count >= MAX_ENTRIES)
        ranges_release(&map->ranges);
    int id = strings_intern(&map->names, name);
    if (id < 0)
        return id;
    return ranges_insert(&map->ranges, (struct range){start, start + size, 0, (uint64_t)id});
}

static bool read_last_bytes(const struct jit_map *map, int fd, uint8_t *bytes) {
    size_t count = (size_t)MIN(sizeof map->last_bytes, map->next_offset);
    memset(bytes, 0, sizeof map->last_bytes);
    return io_pread_all(fd, bytes, count, map->next_offset - count) == 0;
}

// IN_LINE: next_offset is in the middle of a line, which is to be passed over.
static int read_lines(struct jit_map *map, int fd, uint64_t size, bool in_line) {
    char piece[PIECE_BYTES];
    for (uint64_t offset = map->next_offset; offset < size;) {
        size_t count = (size_t)MIN(sizeof piece, size - offset);
        int r = io_pread_all(fd, piece, count, offset);
        char *line = piece;
        for (char *end; r == 0 && (end = memchr(line, '\n', count - (size_t)(line - piece)));
             line = end + 1) {
            *end = 0;
            r = in_line ? 0 : add_line(map, line);
            in_line = false;
        }
        if (r < 0)
            return r;
        // An unfinished last line waits for its end. One that fills a whole piece is junk.
        if (line == piece && count < sizeof piece)
            break;
        in_line = line == piece;
        offset += in_line ? count : (size_t)(line - piece);
        if (!in_line)
            map->next_offset = offset;
    }
    return 0;
}

int jit_map_update(struct jit_map *map, int fd, uint64_t size) {
    uint8_t bytes[sizeof map->last_bytes];
    if (size < map->next_offset || size - map->first_offset > JIT_MAP_MAX_BYTES ||
        !read_last_bytes(map, fd, bytes) || memcmp(bytes, map->last_bytes, sizeof bytes) != 0) {
        jit_map_release(map);
        if (size > JIT_MAP_MAX_BYTES)
            map->first_offset = map->next_offset = size - JIT_MAP_MAX_BYTES / 4 * 3;
    }
    int r =
        read_lines(map, fd, size, map->first_offset > 0 && map->next_offset == map->first_offset);
    if (r == 0 && !read_last_bytes(map, fd, map->last_bytes))
        r = -ENODATA;
    if (r < 0)
        jit_map_release(map);
    return r;
}

int jit_map_find(const struct jit_map *map, uint64_t address) {
    const struct range *range = ranges_find(&map->ranges, address);
    return range ? (int)range->owner : -ENOENT;
}
