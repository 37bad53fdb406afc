// Drawing on the terminal. Text is escaped and cut to the width.
#pragma once

#include "client/view/support.h"

enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_DIM,
    INK_CHOSEN,
};

// Keys that are no character.
enum {
    PRESS_UP = -10,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_OTHER,
    PRESS_HANGUP,
    PRESS_ESCAPE = 27,
};

// Exits if there is no usable terminal.
void screen_open(void);
void screen_close(void);
int screen_rows(void);
int screen_columns(void);
void screen_clear(void);
void screen_put(int row, int column, enum ink ink, const char *format, ...) PRINTF(4, 5);
void screen_show(void);
// Enter is '\n', and Backspace is PRESS_ESCAPE.
int screen_read_key(void);
