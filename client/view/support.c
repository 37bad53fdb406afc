#include "client/view/support.h"

#include <fnmatch.h>
#include <stdarg.h>

PRINTF(1, 0) static void print_message(const char *format, va_list arguments) {
    char text[2048];
    vsnprintf(text, sizeof text, format, arguments);
    fputs("profview: ", stderr);
    text_print(stderr, text);
    fputc('\n', stderr);
}

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
}

void die(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    exit(status);
}

void die_for_memory(void) {
    fputs("profview: out of memory. Give fewer files, or narrow them with --time\n", stderr);
    exit(EXIT_FAILURE);
}

void table_sort(struct table *table, int (*compare)(const void *, const void *)) {
    if (table->count > 0)
        qsort(table->rows, table->count, table->row_bytes, compare);
}

const char *buffer_text(struct buffer *buffer) {
    *(char *)must_have(buffer_reserve(buffer, 0)) = 0;
    return (const char *)buffer->data;
}

void buffer_put_number(struct buffer *buffer, uint64_t number) {
    char digits[20], *end = digits + sizeof digits, *at = end;
    do
        *--at = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    buffer_put(buffer, at, (size_t)(end - at));
}

void buffer_put_json(struct buffer *buffer, const char *text) {
    CLEANUP(json_object_putp) json_object *value = json_new_text(text);
    buffer_put_text(buffer, must_have((void *)json_serialize(value)));
}

bool name_matches(const char *patterns, const char *name) {
    while (*patterns) {
        char pattern[64];
        size_t length = strcspn(patterns, " ");
        *(char *)mempcpy(pattern, patterns, MIN(length, sizeof pattern - 1)) = 0;
        // fnmatch is slow in a UTF-8 locale, and most names lack even the pattern's first word.
        const char *word = pattern + strspn(pattern, "*");
        if (memmem(name, strlen(name), word, strcspn(word, "*")) && fnmatch(pattern, name, 0) == 0)
            return true;
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}

json_object *json_new_real(double value) {
    char text[64];
    snprintf(text, sizeof text, "%.4f", value);
    return json_object_new_double_s(value, text);
}
