#include "client/view/browse/screen.h"

#include "client/view/cli/grid.h"
#include "client/view/cli/output.h"
#include "client/view/progress.h"

#include <curses.h>
#include <signal.h>
#include <stdarg.h>

void screen_open(void) {
    if (!output_is_terminal() || !isatty(STDIN_FILENO))
        die(EXIT_USAGE, "browse needs a terminal. Over ssh, use ssh -t; or use profview report");
    progress_disable();
    // curses restores the terminal on these signals only if nothing else handles them.
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    if (!newterm(NULL, stdout, stdin))
        die(EXIT_FAILURE, "the terminal type '%s' is not known here. Try TERM=xterm",
            getenv("TERM") ?: "");
    atexit(screen_close);
    cbreak();
    noecho();
    keypad(stdscr, true);
    set_escdelay(50);
    curs_set(0);
}

void screen_close(void) {
    if (!isendwin())
        endwin();
}

int screen_rows(void) {
    return LINES;
}

int screen_columns(void) {
    return COLS;
}

void screen_clear(void) {
    erase();
}

void screen_put(int row, int column, enum ink ink, const char *format, ...) {
    static const attr_t attributes[] = {A_NORMAL, A_BOLD, A_DIM, A_REVERSE};
    if (row < 0 || row >= LINES || column >= COLS)
        return;
    CLEANUP(freep) char *text = NULL;
    CLEANUP(buffer_release) struct buffer safe = {0}, fitted = {0};
    va_list arguments;
    va_start(arguments, format);
    must(vasprintf(&text, format, arguments));
    va_end(arguments);
    text_put_printable(&safe, text);
    for (size_t i = 0; i < safe.size && !output_is_unicode(); i++)
        safe.data[i] = safe.data[i] < 0x80 ? safe.data[i] : '?';
    text_put_fitted(&fitted, buffer_text(&safe), (unsigned)(COLS - column));
    attrset(attributes[ink]);
    mvaddstr(row, column, buffer_text(&fitted));
}

void screen_show(void) {
    refresh();
}

int screen_read_key(void) {
    static const int meanings[][2] = {
        {KEY_UP, PRESS_UP},         {'k', PRESS_UP},
        {KEY_DOWN, PRESS_DOWN},     {'j', PRESS_DOWN},
        {KEY_LEFT, PRESS_LEFT},     {'h', PRESS_LEFT},
        {KEY_RIGHT, PRESS_RIGHT},   {'l', PRESS_RIGHT},
        {KEY_PPAGE, PRESS_PAGE_UP}, {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_HOME, PRESS_HOME},     {KEY_END, PRESS_END},
        {KEY_ENTER, '\n'},          {KEY_BACKSPACE, PRESS_ESCAPE},
        {0x7f, PRESS_ESCAPE},       {'\b', PRESS_ESCAPE},
    };
    errno = 0;
    int key = getch();
    if (key == ERR)
        return errno == EINTR ? PRESS_OTHER : PRESS_HANGUP;
    for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
        if (meanings[i][0] == key)
            return meanings[i][1];
    return key < 0x80 ? key : PRESS_OTHER;
}
