#include "client/view/cli/grid.h"

#include "client/view/cli/output.h"

#include <stdarg.h>
#include <unistr.h>
#include <uniwidth.h>

#define GAP 2
#define MIN_WIDTH 12
// One long name must not push the columns after it far to the right in every row.
#define MAX_PADDED_WIDTH 60

// The width of the longest start of TEXT that fits LIMIT, and its length.
static unsigned measure(const char *text, unsigned limit, size_t *length) {
    const uint8_t *at = (const uint8_t *)text;
    unsigned width = 0;
    while (*at) {
        ucs4_t c = *at;
        int bytes = c < 0x80 ? 1 : u8_strmbtouc(&c, at);
        int cells = c < 0x80 ? 1 : uc_width(c, "UTF-8");
        if (bytes <= 0 || width + (unsigned)MAX(cells, 0) > limit)
            break;
        width += (unsigned)MAX(cells, 0);
        at += bytes;
    }
    *length = (size_t)(at - (const uint8_t *)text);
    return width;
}

unsigned text_width(const char *text) {
    size_t length;
    return measure(text, UINT16_MAX, &length);
}

unsigned text_put_fitted(struct buffer *out, const char *text, unsigned width) {
    size_t length;
    unsigned taken = measure(text, width, &length);
    bool cut = text[length] && width > 2;
    if (cut)
        taken = measure(text, width - 2, &length) + 2;
    buffer_put(out, text, length);
    buffer_put_text(out, cut ? ".." : "");
    return taken;
}

void grid_release(struct grid *grid) {
    strings_release(&grid->cells);
    *grid = (struct grid){0};
}

static void add_cell(struct grid *grid, uint32_t column, const char *text) {
    CLEANUP(buffer_release) struct buffer safe = {0};
    text_put_printable(&safe, text);
    unsigned width = text_width(buffer_text(&safe));
    grid->widths[column] = MAX(grid->widths[column], width);
    must(strings_append(&grid->cells, buffer_text(&safe), safe.size));
}

void grid_columns(struct grid *grid, const char *headings) {
    CLEANUP(freep) char *copy = must_have(strdup(headings));
    for (char *rest = copy, *heading; (heading = strsep(&rest, "|"));) {
        grid->right[grid->columns] = *heading == '>';
        add_cell(grid, grid->columns++, heading + (*heading == '>'));
    }
}

void grid_cell(struct grid *grid, const char *format, ...) {
    CLEANUP(freep) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    must(vasprintf(&text, format, arguments));
    va_end(arguments);
    add_cell(grid, grid->cells.count % grid->columns, text);
}

void grid_fit(struct grid *grid, unsigned width) {
    for (;;) {
        uint32_t widest = 0, sum = 0;
        for (uint32_t i = 0; i < grid->columns; i++) {
            sum += grid->widths[i] + (i > 0 ? GAP : 0);
            widest = grid->widths[i] > grid->widths[widest] ? i : widest;
        }
        if (sum <= width || grid->widths[widest] <= MIN_WIDTH)
            return;
        grid->widths[widest]--;
    }
}

const char *grid_row(const struct grid *grid, uint32_t row, struct buffer *out) {
    buffer_clear(out);
    for (uint32_t i = 0; i < grid->columns; i++) {
        const char *text = strings_get(&grid->cells, row * grid->columns + i);
        int width = (int)MIN(grid->widths[i], MAX_PADDED_WIDTH);
        if (grid->right[i])
            buffer_printf(out, "%*s%*s", width, text, GAP, "");
        else {
            int taken = (int)text_put_fitted(out, text, grid->widths[i]);
            buffer_printf(out, "%*s", MAX(width - taken, 0) + GAP, "");
        }
    }
    while (out->size > 0 && out->data[out->size - 1] == ' ')
        out->size--;
    return buffer_text(out);
}

void grid_print(struct grid *grid, unsigned indent, unsigned width) {
    CLEANUP(buffer_release) struct buffer line = {0};
    grid_fit(grid, width - indent);
    for (uint32_t row = 0; row < grid_rows(grid); row++) {
        grid_row(grid, row, &line);
        if (row > 0 || line.size > 0)
            print_styled(row == 0 ? STYLE_DIM : STYLE_PLAIN, "%*s%s\n", (int)indent, "",
                         buffer_text(&line));
    }
}
