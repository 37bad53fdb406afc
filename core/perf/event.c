#include "core/perf/event.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/perf/event_names.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <strings.h>

#define MODIFIERS "ukp"

void event_catalog_open(struct event_catalog *catalog, bool with_tracepoints) {
    catalog->devices_fd = open("/sys/bus/event_source/devices", O_PATH | O_CLOEXEC);
    catalog->tracefs_fd = with_tracepoints ? tracefs_open() : -ENOENT;
}

void event_catalog_release(struct event_catalog *catalog) {
    closep(&catalog->devices_fd);
    closep(&catalog->tracefs_fd);
}

struct parser {
    const struct event_catalog *catalog;
    struct event *event;
    struct error *error;
    const char *pmu;    // If the event is `PMU/TERMS/`.
    struct buffer name; // What the event is called unless it has a name= term.
    const char *chosen_name;
};

static void parser_release(struct parser *parser) {
    buffer_release(&parser->name);
}

static bool is_word(const char *text, const char *word) {
    return strcasecmp(text, word) == 0;
}

static int set_rate(struct parser *parser, const char *key, const char *value) {
    uint64_t number;
    if (units_parse_count(value, &number) < 0 || number == 0 || number > INT64_MAX)
        return error_set(parser->error, -EINVAL, "%s= needs a whole number above 0", key);
    if (parser->event->period || parser->event->frequency)
        return error_set(parser->error, -EINVAL, "give one period= or one freq=, not both");
    *(is_word(key, "period") ? &parser->event->period : &parser->event->frequency) = number;
    return 0;
}

static int set_call_graph(struct parser *parser, const char *value) {
    static const char *const names[] = {"dwarf", "fp", "no"};
    for (enum call_graph mode = 0; mode < ARRAY_SIZE(names); mode++) {
        if (is_word(value, names[mode])) {
            parser->event->call_graph = mode;
            return 0;
        }
    }
    return error_set(parser->error, -EINVAL, "call-graph= takes dwarf, fp or no, not '%s'", value);
}

static int set_term(struct parser *parser, const char *key, char *value) {
    struct event *event = parser->event;
    const char *given = value ?: "";
    if (is_word(key, "period") || is_word(key, "freq"))
        return set_rate(parser, key, given);
    if (is_word(key, "call-graph"))
        return set_call_graph(parser, given);
    if (is_word(key, "time")) {
        bool timed = true;
        if (value && units_parse_bool(value, &timed) < 0)
            return error_set(parser->error, -EINVAL, "time= takes 0 or 1, not '%s'", value);
        event->untimed = !timed;
        return 0;
    }
    if (is_word(key, "stack-size")) {
        uint64_t size;
        if (units_parse_size(given, &size) < 0 || size < 8 || size > 64 * KIB)
            return error_set(parser->error, -EINVAL, "stack-size= takes 8 to 64K, not '%s'", given);
        event->stack_bytes = (uint32_t)MIN(size, EVENT_MAX_STACK_BYTES) / 8 * 8;
        return 0;
    }
    if (is_word(key, "name") && *given) {
        parser->chosen_name = text_unquote(value);
        return 0;
    }
    if (!parser->pmu)
        return error_set(parser->error, -EINVAL,
                         "unknown term '%s'. Use period=, freq=, call-graph=, stack-size=, time= "
                         "or name=",
                         key);
    bool is_first = parser->name.size == strlen(parser->pmu) + 1;
    buffer_printf(&parser->name, "%s%s%s%s", is_first ? "" : ",", key, value ? "=" : "", given);
    return event_set_pmu_term(event, parser->catalog, parser->pmu, key, value, parser->error);
}

static int set_terms(struct parser *parser, char *terms) {
    for (char *term; (term = strsep(&terms, ","));) {
        const char *key = text_trim(strsep(&term, "="));
        int r = *key || term ? set_term(parser, key, term ? text_trim(term) : NULL) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int set_modifiers(struct parser *parser, const char *modifiers) {
    struct event *event = parser->event;
    if (modifiers[strspn(modifiers, MODIFIERS)])
        return error_set(parser->error, -EINVAL, "unknown modifier in '%s'. Use u, k or p",
                         modifiers);
    event->exclude_kernel = strchr(modifiers, 'u') && !strchr(modifiers, 'k');
    event->exclude_user = strchr(modifiers, 'k') && !strchr(modifiers, 'u');
    for (const char *at = modifiers; *at; at++)
        event->precise += *at == 'p' && event->precise < 3;
    if (*modifiers)
        buffer_printf(&parser->name, "%s%s", parser->pmu ? "" : ":", modifiers);
    return 0;
}

static int set_tracepoint(struct parser *parser, const char *system, const char *name) {
    struct event *event = parser->event;
    int tracefs_fd = parser->catalog->tracefs_fd;
    if (tracefs_fd < 0)
        return error_set(
            parser->error, tracefs_fd,
            "the tracepoint '%s:%s' needs tracefs: %s. Mount it on /sys/kernel/tracing, "
            "and run as root or with CAP_DAC_READ_SEARCH",
            system, name, strerror(-tracefs_fd));
    snprintf(event->tracepoint, sizeof event->tracepoint, "%s/%s", system, name);
    int r = system[0] == '.' ? -ENOENT
                             : tracepoint_read_id(tracefs_fd, event->tracepoint, event->config);
    if (r < 0)
        return error_set(parser->error, r,
                         "this machine has no tracepoint '%s:%s' (%s). See "
                         "/sys/kernel/tracing/available_events",
                         system, name, strerror(-r));
    event->type = PERF_TYPE_TRACEPOINT;
    buffer_printf(&parser->name, "%s:%s", system, name);
    return 0;
}

// *REST is what follows the first colon. A tracepoint takes its second half from there.
static int set_source(struct parser *parser, const char *name, char **rest, bool has_terms) {
    if (event_set_generic(parser->event, name)) {
        buffer_printf(&parser->name, "%s", parser->event->name);
        return 0;
    }
    if (*rest)
        return set_tracepoint(parser, name, text_trim(strsep(rest, ":")));
    if (!has_terms || event_set_pmu(parser->event, parser->catalog, name) < 0)
        return error_set(parser->error, -ENOENT,
                         "this machine has no event or PMU '%s'. `perf list` shows those it has",
                         name);
    parser->pmu = name;
    buffer_printf(&parser->name, "%s/", name);
    return 0;
}

static int parse_specifier(struct parser *parser, char *text) {
    char *head = strsep(&text, "/"), *terms = strsep(&text, "/");
    if (terms && !text)
        return error_set(parser->error, -EINVAL, "the terms of '%s' lack their closing '/'", head);
    const char *name = text_trim(strsep(&head, ":"));
    int r = set_source(parser, name, &head, terms != NULL) ?: set_terms(parser, terms);
    if (r < 0)
        return r;
    if (parser->pmu)
        buffer_printf(&parser->name, "/");
    char modifiers[32];
    text = text ? text_trim(text) : NULL;
    snprintf(modifiers, sizeof modifiers, "%s%s", head ? text_trim(head) : "",
             text ? text + (*text == ':') : "");
    return set_modifiers(parser, modifiers);
}

// Up to the first comma that is not between slashes or in a filter.
static size_t measure(const char *text) {
    const char *filter = strstr(text, "--filter");
    bool in_terms = false;
    for (const char *at = text; *at && at != filter; at++) {
        in_terms ^= *at == '/';
        if (*at == ',' && !in_terms)
            return (size_t)(at - text);
    }
    return strlen(text);
}

static int set_filter(struct parser *parser, char *filter) {
    filter = text_unquote(filter + (*filter == '='));
    if (!*parser->event->tracepoint || !*filter)
        return error_set(parser->error, -EINVAL,
                         "--filter needs a tracepoint before it and an expression after it");
    snprintf(parser->event->filter, sizeof parser->event->filter, "%s", filter);
    return 0;
}

int event_parse(const struct event_catalog *catalog, const char **text, struct event *result,
                struct error *error) {
    struct event event;
    memset(&event, 0, sizeof event);
    CLEANUP(parser_release) struct parser parser = {catalog, &event, error};
    char copy[EVENT_MAX_TEXT_BYTES];
    size_t length = measure(*text);
    if (length >= sizeof copy)
        return error_set(error, -EINVAL, "an event is at most %zu bytes long", sizeof copy - 1);
    snprintf(copy, length + 1, "%s", *text);
    char *filter = strstr(copy, "--filter");
    if (filter)
        *filter = 0;
    int r = parse_specifier(&parser, copy);
    if (r == 0 && filter)
        r = set_filter(&parser, filter + strlen("--filter"));
    if (r < 0)
        return r;
    if (parser.name.failed)
        return error_set(error, -ENOMEM, "out of memory");

    snprintf(event.name, sizeof event.name, "%s", parser.chosen_name ?: (char *)parser.name.data);
    bool is_clock = event.type == PERF_TYPE_SOFTWARE && event.config[0] <= PERF_COUNT_SW_TASK_CLOCK;
    event.kind = is_clock ? STREAM_CPU : STREAM_EVENT;
    *text += length + ((*text)[length] == ',');
    memcpy(result, &event, sizeof event);
    return 0;
}
