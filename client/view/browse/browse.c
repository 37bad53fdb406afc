#include "client/view/browse/views.h"

void list_release(struct list *list) {
    grid_release(&list->grid);
}

void list_draw(struct list *list, int first_row, int end_row) {
    CLEANUP(buffer_release) struct buffer text = {0};
    uint32_t room = (uint32_t)MAX(end_row - first_row - 1, 1);
    list->top = MAX(MIN(list->top, list->cursor), list->cursor + 1 - MIN(room, list->cursor + 1));
    struct grid fitted = list->grid;
    grid_fit(&fitted, (unsigned)MAX(screen_columns() - 2, 1));
    screen_put(first_row, 2, INK_DIM, "%s", grid_row(&fitted, 0, &text));
    for (uint32_t i = list->top; i < MIN(list_count(list), list->top + room); i++)
        screen_put(first_row + 1 + (int)(i - list->top), 0,
                   i == list->cursor ? INK_CHOSEN : INK_PLAIN, "%c %s",
                   i == list->cursor ? '>' : ' ', grid_row(&fitted, i + 1, &text));
    if (list_count(list) == 0)
        screen_put(first_row + 1, 2, INK_PLAIN, "There is nothing here.");
}

int browser_ask(struct browser *browser, struct list *list, const char *keys) {
    if (browser->quit)
        return PRESS_ESCAPE;
    screen_put(screen_rows() - 1, 0, INK_DIM, "%s  q quit", keys);
    screen_show();
    int key = screen_read_key();
    int64_t cursor = list->cursor, page = screen_rows() / 2;
    cursor += (key == PRESS_DOWN) - (key == PRESS_UP);
    cursor += page * ((key == PRESS_PAGE_DOWN) - (key == PRESS_PAGE_UP));
    cursor = key == PRESS_HOME ? 0 : key == PRESS_END ? UINT32_MAX : cursor;
    list->cursor = (uint32_t)MAX(MIN(cursor, (int64_t)list_count(list) - 1), 0);
    browser->quit = key == 'q' || key == PRESS_HANGUP;
    return browser->quit ? PRESS_ESCAPE : key;
}

void browser_say_busy(void) {
    screen_put(screen_rows() - 1, 0, INK_BOLD, "%-*s", screen_columns() - 1, "Reading...");
    screen_show();
}

void command_browse(struct request *request) {
    struct browser browser = {request};
    request_need_samples(request);
    screen_open();
    browser_say_busy();
    view_timeline(&browser);
    screen_close();
}
