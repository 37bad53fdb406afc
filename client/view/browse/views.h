// The terminal view is a stack of screens: timeline, rows, samples, context. Each is a function
// that returns when the user goes back. All of them are a list with a cursor.
#pragma once

#include "client/view/browse/screen.h"
#include "client/view/cli/grid.h"
#include "client/view/commands/commands.h"
#include "client/view/query/context.h"

struct browser {
    struct request *request;
    bool quit;
};

struct list {
    struct grid grid;
    uint32_t cursor;
    uint32_t top;
};

void list_release(struct list *list);

static inline uint32_t list_count(const struct list *list) {
    return grid_rows(&list->grid) - 1;
}

// Draws its headings and rows from FIRST_ROW up to END_ROW.
void list_draw(struct list *list, int first_row, int end_row);
// Shows the screen with KEYS on its last line, and waits for a key. Moves the cursor if that is
// what the key does. After `q` every call returns PRESS_ESCAPE.
int browser_ask(struct browser *browser, struct list *list, const char *keys);
void browser_say_busy(void);

void view_timeline(struct browser *browser);
void view_rows(struct browser *browser, const struct filter *filter);
void view_samples(struct browser *browser, const struct filter *filter, const char *title);
void view_context(struct browser *browser, struct anchor anchor);
void view_waits(struct browser *browser, const struct filter *filter);
