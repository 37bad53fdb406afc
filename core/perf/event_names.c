#include "core/perf/event_names.h"

#include "core/base/text.h"
#include "core/base/units.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <strings.h>

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} generic_events[] = {
    {"cpu-clock", SOFTWARE(CPU_CLOCK)},
    {"task-clock", SOFTWARE(TASK_CLOCK)},
    {"page-faults", SOFTWARE(PAGE_FAULTS)},
    {"faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES)},
    {"cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS)},
    {"cgroup-switches", SOFTWARE(CGROUP_SWITCHES)},
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
};

static bool match(struct event *event, const char *name, const char *known, uint32_t type,
                  uint64_t config) {
    if (strcasecmp(name, known) != 0)
        return false;
    snprintf(event->name, sizeof event->name, "%s", known);
    event->type = type;
    event->config[0] = config;
    return true;
}

// Both lists are in the order of the kernel's enums.
static bool match_cache_event(struct event *event, const char *name) {
    static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                         "iTLB",      "branch",    "node"};
    static const char *const operations[] = {"loads",        "load-misses", "stores",
                                             "store-misses", "prefetches",  "prefetch-misses"};
    for (uint64_t cache = 0; cache < ARRAY_SIZE(caches); cache++) {
        for (uint64_t i = 0; i < ARRAY_SIZE(operations); i++) {
            char known[32];
            snprintf(known, sizeof known, "%s-%s", caches[cache], operations[i]);
            if (match(event, name, known, PERF_TYPE_HW_CACHE, cache | i / 2 << 8 | i % 2 << 16))
                return true;
        }
    }
    return false;
}

bool event_set_generic(struct event *event, const char *name) {
    for (size_t i = 0; i < ARRAY_SIZE(generic_events); i++)
        if (match(event, name, generic_events[i].name, generic_events[i].type,
                  generic_events[i].config))
            return true;
    size_t digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
    if (digits > 0 && digits <= 16 && !name[1 + digits])
        return match(event, name, name, PERF_TYPE_RAW, strtoull(name + 1, NULL, 16));
    return match_cache_event(event, name);
}

static char *read_pmu_file(const struct event_catalog *catalog, const char *pmu, const char *folder,
                           const char *name, struct buffer *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", pmu, folder, name);
    if (!isalnum((unsigned char)*pmu) ||
        buffer_read_file(text, catalog->devices_fd, path, 4 * KIB) < 0)
        return NULL;
    return text_trim((char *)text->data);
}

int event_set_pmu(struct event *event, const struct event_catalog *catalog, const char *pmu) {
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *type = read_pmu_file(catalog, pmu, ".", "type", &text);
    uint64_t number;
    if (!type || units_parse_count(type, &number) < 0)
        return -ENOENT;
    event->type = (uint32_t)number;
    return 0;
}

static uint64_t *config_named(struct event *event, const char *name) {
    static const char *const names[] = {"config", "config1", "config2"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (streq(name, names[i]))
            return &event->config[i];
    return NULL;
}

// FORMAT is like "config:0-7,32-35": the value's bits are dealt into those places, low ones first.
static int place_bits(struct event *event, char *format, uint64_t value) {
    uint64_t *config = config_named(event, strsep(&format, ":"));
    if (!config)
        return -EINVAL;
    for (char *span; (span = strsep(&format, ","));) {
        unsigned long first = strtoul(span, &span, 10);
        unsigned long last = *span == '-' ? strtoul(span + 1, NULL, 10) : first;
        for (unsigned long bit = first; bit <= last && bit < 64; bit++, value >>= 1)
            *config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
    }
    return value == 0 ? 0 : -ERANGE;
}

static int set_field(struct event *event, const struct event_catalog *catalog, const char *pmu,
                     const char *key, const char *value, struct error *error) {
    CLEANUP(buffer_release) struct buffer text = {0};
    uint64_t number = 1, *config = config_named(event, key);
    char *format = config ? NULL : read_pmu_file(catalog, pmu, "format", key, &text);
    if (!config && !format)
        return error_set(error, -EINVAL,
                         "the PMU '%s' has no term or event '%s'. See format/ and events/ in "
                         "/sys/bus/event_source/devices/%s",
                         pmu, key, pmu);
    if (value && units_parse_count(value, &number) < 0)
        return error_set(error, -EINVAL, "%s=%s is not a number", key, value);
    if (config)
        *config = number;
    else if (place_bits(event, format, number) < 0)
        return error_set(error, -EINVAL, "the value of '%s' does not fit its field", key);
    return 0;
}

int event_set_pmu_term(struct event *event, const struct event_catalog *catalog, const char *pmu,
                       const char *key, const char *value, struct error *error) {
    CLEANUP(buffer_release) struct buffer text = {0};
    char *terms = value ? NULL : read_pmu_file(catalog, pmu, "events", key, &text);
    if (!terms)
        return set_field(event, catalog, pmu, key, value, error);
    for (char *term; (term = strsep(&terms, ","));) {
        const char *field = strsep(&term, "=");
        // "?" marks a field that the user is to give.
        int r = term && streq(term, "?") ? 0 : set_field(event, catalog, pmu, field, term, error);
        if (r < 0)
            return r;
    }
    return 0;
}
