// Names, paths and reasons are strangers' bytes. These turn them into text that is safe to show.
#pragma once

#include "core/base/buffer.h"

// Appends TEXT as valid UTF-8: each byte that is not part of a character becomes `\xNN`.
void text_put_utf8(struct buffer *out, const char *text);

// The same, with control and bidirectional-override characters escaped too. For terminals.
void text_put_printable(struct buffer *out, const char *text);

// Writes the printable form.
void text_print(FILE *file, const char *text);

// Cuts spaces, tabs and line ends from both ends, in place.
char *text_trim(char *text);

// Trims it, and takes off one pair of quotes that encloses all of it.
char *text_unquote(char *text);

void text_hex(const uint8_t *data, size_t size, char *out); // OUT holds 2 * SIZE + 1 bytes.

// The number after the first LABEL, as in the kernel's text files, or 0.
static inline uint64_t text_number_after(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}
