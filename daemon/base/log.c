#include "daemon/base/log.h"

#include "core/base/io.h"
#include "core/base/text.h"
#include "daemon/base/sender.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#define MAX_FIELDS 8
#define QUEUE_BYTES (64 * KIB)

struct line {
    int priority;
    const char *text;
    const char *fields[MAX_FIELDS];
    size_t field_count;
};

// Each line is a byte of priority, a byte that counts its fields, its text and its fields.
struct queue {
    size_t size;
    char bytes[QUEUE_BYTES];
};

static void write_queued_lines(void);

static struct sender sender = SENDER_OF(write_queued_lines);
// Lines go into one queue while the log's thread writes out the other.
static struct queue queues[2];
static struct queue *filling; // Under sender.lock. NULL until log_start.
static bool has_journal;      // Set by log_start.
static atomic_uint_fast64_t dropped_lines;

// The variable is inherited by children whose standard error has since been redirected.
static bool is_stderr_the_journal(void) {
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
    return (struct iovec){.iov_base = (void *)text, .iov_len = strlen(text)};
}

static int write_to_journal(const struct line *line) {
    CLEANUP(buffer_release) struct buffer message = {0};
    buffer_printf(&message, "MESSAGE=");
    text_put_printable(&message, line->text);
    if (message.failed)
        return -ENOMEM;
    char priority[24];
    snprintf(priority, sizeof priority, "PRIORITY=%d", line->priority);
    struct iovec vectors[3 + MAX_FIELDS];
    int count = 0;
    vectors[count++] = vector_of((char *)message.data);
    vectors[count++] = vector_of(priority);
    vectors[count++] = vector_of("SYSLOG_IDENTIFIER=profd");
    for (size_t i = 0; i < line->field_count; i++)
        vectors[count++] = vector_of(line->fields[i]);
    return sd_journal_sendv(vectors, count);
}

static int write_to_stderr(const struct line *line) {
    static const char no_memory[] = "profd: out of memory\n";
    CLEANUP(buffer_release) struct buffer text = {0};
    buffer_printf(&text, "profd: %s", line->priority == LOG_WARNING ? "warning: " : "");
    text_put_printable(&text, line->text);
    buffer_put(&text, "\n", 1);
    if (!text.failed)
        return io_write_all(STDERR_FILENO, text.data, text.size);
    (void)io_write_all(STDERR_FILENO, no_memory, strlen(no_memory));
    return -ENOMEM;
}

static bool write_line(const struct line *line, bool to_journal) {
    if (to_journal && write_to_journal(line) >= 0)
        return true;
    return write_to_stderr(line) == 0;
}

static void enqueue(struct queue *queue, const struct line *line) {
    size_t size = 2 + strlen(line->text) + 1;
    for (size_t i = 0; i < line->field_count; i++)
        size += strlen(line->fields[i]) + 1;
    if (size > sizeof queue->bytes - queue->size) {
        dropped_lines++;
        return;
    }
    char *at = queue->bytes + queue->size;
    *at++ = (char)line->priority;
    *at++ = (char)line->field_count;
    at = stpcpy(at, line->text) + 1;
    for (size_t i = 0; i < line->field_count; i++)
        at = stpcpy(at, line->fields[i]) + 1;
    queue->size += size;
}

// Returns where the next line starts.
static const char *dequeue(const char *at, struct line *line) {
    line->priority = (uint8_t)*at++;
    size_t field_count = (uint8_t)*at++;
    line->text = at;
    line->field_count = 0;
    at = line->text + strlen(line->text) + 1;
    while (line->field_count < field_count) {
        line->fields[line->field_count++] = at;
        at += strlen(at) + 1;
    }
    return at;
}

static struct queue *swap_queues(void) {
    LOCKED(&sender.lock);
    struct queue *full = filling;
    filling = full == &queues[0] ? &queues[1] : &queues[0];
    filling->size = 0;
    return full;
}

static void report_dropped_lines(void) {
    static uint64_t reported;
    uint64_t dropped = dropped_lines;
    if (dropped == reported)
        return;
    char text[96];
    snprintf(text, sizeof text, "the log did not take %ju lines, which were dropped",
             (uintmax_t)(dropped - reported));
    if (write_line(&(struct line){.priority = LOG_WARNING, .text = text}, has_journal))
        reported = dropped;
}

static void write_queued_lines(void) {
    const struct queue *queue = swap_queues();
    for (const char *at = queue->bytes; at < queue->bytes + queue->size;) {
        struct line line;
        at = dequeue(at, &line);
        if (!write_line(&line, has_journal))
            dropped_lines++;
    }
    report_dropped_lines();
}

int log_start(void) {
    has_journal = is_stderr_the_journal();
    int r = sender_start(&sender, "profd-log");
    if (r < 0)
        return r;
    LOCKED(&sender.lock);
    filling = &queues[0];
    return 0;
}

void log_flush(void) {
    sender_flush(&sender);
}

uint64_t log_dropped_lines(void) {
    return dropped_lines;
}

struct log_field log_field(const char *format, ...) {
    struct log_field field;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(field.text, sizeof field.text, format, arguments);
    va_end(arguments);
    return field;
}

// False if the log has no thread.
static bool hand_to_thread(const struct line *line) {
    LOCKED(&sender.lock);
    if (!filling)
        return false;
    enqueue(filling, line);
    sender_wake(&sender);
    return true;
}

void log_fields(int priority, const char *const *fields, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct line line = {.priority = priority, .text = text};
    for (; fields && *fields && line.field_count < MAX_FIELDS; fields++)
        line.fields[line.field_count++] = *fields;
    if (!hand_to_thread(&line))
        (void)write_line(&line, is_stderr_the_journal());
}
