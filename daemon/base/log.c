#include "daemon/base/log.h"

#include "core/base/io.h"
#include "core/base/text.h"

#include <stdarg.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#define MAX_FIELDS 16

// The variable is inherited by children whose standard error has since been redirected.
static bool is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char expected[48];
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(expected, sizeof expected, "%ju:%ju", (uintmax_t)status.st_dev,
             (uintmax_t)status.st_ino);
    return streq(stream, expected);
}

static struct iovec vector_of(const char *text) {
    return (struct iovec){(void *)text, strlen(text)};
}

static int send_to_journal(int priority, const char *const *fields, const char *message) {
    char level[16];
    snprintf(level, sizeof level, "PRIORITY=%d", priority);
    struct iovec vectors[MAX_FIELDS] = {vector_of(message), vector_of(level),
                                        vector_of("SYSLOG_IDENTIFIER=profd")};
    int count = 3;
    while (fields && *fields && count < MAX_FIELDS)
        vectors[count++] = vector_of(*fields++);
    return sd_journal_sendv(vectors, count);
}

struct log_field log_field(const char *format, ...) {
    struct log_field field;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(field.text, sizeof field.text, format, arguments);
    va_end(arguments);
    return field;
}

void log_fields(int priority, const char *const *fields, const char *format, ...) {
    CLEANUP(buffer_release) struct buffer line = {0};
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    bool to_journal = is_journal();
    buffer_printf(&line, "%s",
                  to_journal                ? "MESSAGE="
                  : priority == LOG_WARNING ? "profd: warning: "
                                            : "profd: ");
    text_put_printable(&line, text);
    if (to_journal && !line.failed && send_to_journal(priority, fields, (char *)line.data) >= 0)
        return;
    buffer_put(&line, "\n", 1);
    if (line.failed)
        fputs("profd: out of memory\n", stderr);
    else
        (void)io_write_all(STDERR_FILENO, line.data, line.size);
}
