#include "core/base/text.h"

#include <ctype.h>
#include <unistr.h>

static bool is_control(ucs4_t c) {
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

static void put_escaped(struct buffer *out, const char *text, bool controls_too) {
    const uint8_t *at = (const uint8_t *)text, *clean = at;
    while (*at) {
        ucs4_t c = *at;
        int length = c < 0x80 ? 1 : u8_strmbtouc(&c, at);
        if (length > 0 && !(controls_too && is_control(c))) {
            at += length;
            continue;
        }
        buffer_put(out, clean, (size_t)(at - clean));
        buffer_printf(out, "\\x%02x", *at);
        clean = ++at;
    }
    buffer_put(out, clean, (size_t)(at - clean));
    if (!out->failed)
        out->data[out->size] = 0;
}

void text_put_utf8(struct buffer *out, const char *text) {
    put_escaped(out, text, false);
}

void text_put_printable(struct buffer *out, const char *text) {
    put_escaped(out, text, true);
}

void text_print(FILE *file, const char *text) {
    CLEANUP(buffer_release) struct buffer out = {0};
    text_put_printable(&out, text);
    if (out.failed)
        fputs("[out of memory]", file);
    else if (out.size > 0)
        fwrite(out.data, 1, out.size, file);
}

char *text_trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = 0;
    return text;
}

char *text_unquote(char *text) {
    size_t length = strlen(text = text_trim(text));
    if (length < 2 || !strchr("'\"", text[0]) || text[length - 1] != text[0] ||
        strchr(text + 1, text[0]) != text + length - 1)
        return text;
    text[length - 1] = 0;
    return text + 1;
}

void text_hex(const uint8_t *data, size_t size, char *out) {
    for (size_t i = 0; i < size; i++) {
        *out++ = "0123456789abcdef"[data[i] >> 4];
        *out++ = "0123456789abcdef"[data[i] & 15];
    }
    *out = 0;
}
