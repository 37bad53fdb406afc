// Where standard output goes, and a terminal's habits: a pager, colour and width.
#pragma once

#include "client/view/support.h"

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_DIM,
    STYLE_ALERT,
};

// Sends standard output to PATH, unless that is NULL. The file gets its name in output_finish.
void output_prepare(const char *path, bool use_pager);
// Call before the first line of text. Starts the pager if there is to be one.
void output_begin(void);
// Exits if writing has failed. Commands with long output call it as they go.
void output_check(void);
void output_finish(void);

bool output_is_terminal(void);
// Whether block characters can be shown.
bool output_is_unicode(void);
unsigned output_columns(void);
// Text is cut to the width only on a terminal.
unsigned output_cut_columns(void);

// An escape sequence, or "" without colour.
const char *style(enum style which);

// printf, with every control character escaped but a newline that ends FORMAT.
void print(const char *format, ...) PRINTF(1, 2);
void print_styled(enum style which, const char *format, ...) PRINTF(2, 3);
// Writes the buffer as it is, and empties it.
void print_buffer(struct buffer *text);
// Writes one line, and frees VALUE.
void print_json(json_object *value);
