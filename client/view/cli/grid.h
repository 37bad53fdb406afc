// Text in aligned columns. Cells are strangers' text: they are escaped, and measured as shown.
#pragma once

#include "client/view/support.h"

#define GRID_MAX_COLUMNS 20

struct grid {
    uint32_t columns;
    bool right[GRID_MAX_COLUMNS];
    uint32_t widths[GRID_MAX_COLUMNS];
    struct strings cells; // Row by row. The first row is the headings.
};

void grid_release(struct grid *grid);
// Adds columns, before any cell. Headings are separated by '|', and '>' before one aligns right.
void grid_columns(struct grid *grid, const char *headings);
void grid_cell(struct grid *grid, const char *format, ...) PRINTF(2, 3);

static inline uint32_t grid_rows(const struct grid *grid) {
    return grid->cells.count / grid->columns;
}

// Narrows the widest columns until a row takes at most WIDTH.
void grid_fit(struct grid *grid, unsigned width);
// Replaces OUT with a row's text.
const char *grid_row(const struct grid *grid, uint32_t row, struct buffer *out);
void grid_print(struct grid *grid, unsigned indent, unsigned width);

// Appends printable TEXT, cut with ".." if it is wider than WIDTH. Returns the width that it took.
unsigned text_put_fitted(struct buffer *out, const char *text, unsigned width);
unsigned text_width(const char *text);
