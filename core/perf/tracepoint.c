#include "core/perf/tracepoint.h"

#include "core/base/buffer.h"
#include "core/base/cursor.h"
#include "core/base/units.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <traceevent/event-parse.h>

#define MAX_STRING_BYTES 256

enum treatment {
    TREAT_SCRUB,
    TREAT_STRING,
    TREAT_NUMBER,
    TREAT_WORD, // The type in which the kernel passes addresses, among other things.
};

struct tracepoint {
    struct tep_handle *parser;
    struct tep_event *event;
    uint8_t treatments[]; // One for each field.
};

int tracefs_open(void) {
    CLEANUP(closep) int mounted = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
    if (mounted >= 0 && faccessat(mounted, "events", F_OK, AT_EACCESS) == 0)
        return take_fd(&mounted);
    CLEANUP(closep) int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return last_error();
    int fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    return fd < 0 ? last_error() : fd;
}

static int read_file(int tracefs_fd, const char *name, const char *file, struct buffer *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "events/%s/%s", name, file);
    return buffer_read_file(text, tracefs_fd, path, MIB);
}

int tracepoint_read_id(int tracefs_fd, const char *name, uint64_t *id) {
    CLEANUP(buffer_release) struct buffer text = {0};
    return read_file(tracefs_fd, name, "id", &text) ?: units_parse_count((char *)text.data, id);
}

// For addresses that their value does not give away, as a 32-bit task's.
static bool is_named_like_address(const char *name) {
    static const char *const endings[] = {"addr", "address", "ptr",   "_ip",
                                          "_pc",  "_site",   "caller"};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (ends_with(name, endings[i]))
            return true;
    return streq(name, "ip") || streq(name, "pc") || after_prefix(name, "arg");
}

static enum treatment choose_treatment(const struct tep_format_field *field) {
    if (field->flags & TEP_FIELD_IS_ARRAY)
        return strstr(field->type, "char") && !strstr(field->type, "unsigned") &&
                       !strchr(field->type, '*') && !after_prefix(field->name, "arg")
                   ? TREAT_STRING
                   : TREAT_SCRUB;
    if ((field->flags & TEP_FIELD_IS_POINTER) || field->size < 1 || field->size > 8 ||
        is_named_like_address(field->name))
        return TREAT_SCRUB;
    return strstr(field->type, "long") && !strstr(field->type, "long long") ? TREAT_WORD
                                                                            : TREAT_NUMBER;
}

int tracepoint_load(int tracefs_fd, const char *name, struct tracepoint **result) {
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = read_file(tracefs_fd, name, "format", &text);
    if (r < 0)
        return r;
    // We print the fields ourselves, and libtraceevent fails on many of the kernel's print formats.
    char *print_format = strstr((char *)text.data, "\nprint fmt:");
    if (print_format) {
        text.size = (size_t)(print_format - (char *)text.data);
        buffer_printf(&text, "\nprint fmt: \"\"\n");
    }
    struct tep_handle *parser = text.failed ? NULL : tep_alloc();
    struct tep_event *event = NULL;
    if (!parser)
        return -ENOMEM;
    tep_set_long_size(parser, sizeof(long));
    struct tracepoint *tracepoint = NULL;
    if (tep_parse_format(parser, &event, (char *)text.data, text.size, "profd") == 0)
        tracepoint = calloc(1, sizeof *tracepoint + (size_t)event->format.nr_fields);
    if (!tracepoint) {
        tep_free(parser);
        return event ? -ENOMEM : -EBADMSG;
    }
    tracepoint->parser = parser;
    tracepoint->event = event;
    uint8_t *treatment = tracepoint->treatments;
    for (const struct tep_format_field *field = event->format.fields; field; field = field->next)
        *treatment++ = (uint8_t)choose_treatment(field);
    *result = tracepoint;
    return 0;
}

void tracepoint_free(struct tracepoint *tracepoint) {
    if (tracepoint)
        tep_free(tracepoint->parser);
    free(tracepoint);
}

static struct cursor slice(struct cursor record, uint64_t offset, uint64_t size) {
    cursor_take(&record, offset);
    return cursor_over(record.at, (size_t)MIN(size, cursor_left(&record)));
}

static json_object *decode_string(const struct tep_format_field *field, struct cursor record) {
    struct cursor bytes =
        slice(record, (uint64_t)field->offset, (uint64_t)field->size ?: UINT32_MAX);
    if (field->flags & TEP_FIELD_IS_DYNAMIC) {
        uint32_t place = cursor_u32(&bytes);
        int base = field->flags & TEP_FIELD_IS_RELATIVE ? field->offset + field->size : 0;
        bytes = slice(record, (uint64_t)base + (place & 0xffff), place >> 16);
    }
    char text[MAX_STRING_BYTES];
    snprintf(text, sizeof text, "%.*s", (int)cursor_left(&bytes), (const char *)bytes.at);
    return json_new_text(text);
}

// False for a value in the range of addresses. Counts of nanoseconds and bytes pass up to 2^44.
static bool decode_number(const struct tep_format_field *field, enum treatment treatment,
                          struct cursor record, int64_t *number) {
    struct cursor bytes = slice(record, (uint64_t)field->offset, (uint64_t)field->size);
    unsigned spare_bits = (64 - 8 * (unsigned)field->size) % 64;
    uint64_t value = 0;
    cursor_copy(&bytes, &value, (size_t)field->size);
    *number = field->flags & TEP_FIELD_IS_SIGNED ? (int64_t)(value << spare_bits) >> spare_bits
                                                 : (int64_t)value;
    int64_t limit = INT64_C(1) << (treatment == TREAT_WORD ? 32 : 44);
    // Kernel text lies in the top 2 GiB, apart from the last few megabytes.
    return !bytes.failed && (field->size < 8 || (*number<limit && * number> - (INT64_C(1) << 23)));
}

json_object *tracepoint_decode(const struct tracepoint *tracepoint, const uint8_t *raw,
                               size_t size) {
    json_object *fields = json_object_new_object();
    const uint8_t *treatment = tracepoint->treatments;
    struct cursor record = cursor_over(raw, size);
    for (const struct tep_format_field *field = tracepoint->event->format.fields; field;
         field = field->next, treatment++) {
        int64_t number;
        if (*treatment == TREAT_STRING)
            json_set(&fields, field->name, decode_string(field, record));
        else if (*treatment != TREAT_SCRUB && decode_number(field, *treatment, record, &number))
            json_set_int(&fields, field->name, number);
        else
            json_set_null(&fields, field->name);
    }
    return fields;
}
