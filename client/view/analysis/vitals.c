#include "client/view/analysis/vitals.h"

#include "client/view/analysis/bursts.h"

static const struct vital_sign signs[] = {
    {"cpu_busy_permille", "CPU use", "%", 0.1, 400},
    {"cpu_steal_permille", "CPU stolen by the hypervisor", "%", 0.1, 100},
    {"run_queue", "run queue", "", 1, 8},
    {"psi_cpu_permille", "CPU pressure", "%", 0.1, 300},
    {"psi_memory_permille", "memory pressure", "%", 0.1, 50},
    {"psi_io_permille", "I/O pressure", "%", 0.1, 200},
    {"memory_available_mib", "available memory", " MiB", 1, -64},
    {"swapped_pages", "pages swapped", "/s", 1, 500},
    {"major_faults", "major faults", "/s", 1, 300},
    {"disk_busy_permille", "busiest disk", "%", 0.1, 500},
    {"oom_kills", "OOM kills", "", 1, 1},
};

const struct vital_sign *vital_sign_find(const char *key) {
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (streq(signs[i].key, key))
            return &signs[i];
    return NULL;
}

struct units_text vital_text(const struct vital_sign *sign, int64_t value) {
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%.0f%s", (double)value * sign->scale, sign->unit);
    return out;
}

static int compare_values(const void *left, const void *right) {
    return COMPARE(*(const double *)left, *(const double *)right);
}

static double median(double *values, uint32_t count) {
    qsort(values, count, sizeof *values, compare_values);
    return values[(count - 1) / 2];
}

// READINGS are one sign's, in time order.
static struct vital_jump measure(const struct vital_sign *sign, const struct note *readings,
                                 uint32_t count) {
    // Falls are turned into rises.
    double direction = sign->least_jump < 0 ? -1 : 1;
    CLEANUP(freep) double *values = NEW_ARRAY(double, count);
    uint32_t top = 0;
    for (uint32_t i = 0; i < count; i++) {
        values[i] = direction * (double)readings[i].value;
        top = values[i] > values[top] ? i : top;
    }
    bool always_news = sign->least_jump == 1;
    double extreme = values[top], usual = always_news ? 0 : median(values, count);
    // A count must also double, and what is left of something must shrink by a quarter.
    double least = MAX(direction * (double)sign->least_jump, direction < 0      ? -usual / 4
                                                             : sign->scale == 1 ? usual
                                                                                : 0);
    struct vital_jump jump = {sign,
                              readings[top].host,
                              readings[top].span,
                              readings[top].value,
                              (int64_t)(direction * usual),
                              (extreme - usual) / least};
    double half = (extreme + usual) / 2;
    uint32_t runs = 0, first = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (direction * (double)readings[i].value < half) {
            first = i + 1;
            continue;
        }
        runs += i == first;
        if (first <= top && i >= top)
            jump.span = span_join(readings[first].span, readings[i].span);
    }
    if (!always_news && burst_is_habit(runs, count))
        jump.size = 0;
    return jump;
}

static int compare_jumps(const void *left, const void *right) {
    const struct vital_jump *a = left, *b = right;
    return COMPARE(b->size, a->size);
}

struct table vitals_find_jumps(struct query *query, const struct filter *filter) {
    struct vital_jump largest[ARRAY_SIZE(signs)] = {0};
    CLEANUP(table_release) struct table readings = TABLE_OF(struct note);
    for (uint32_t host = 0; host < query->archive.hosts.count; host++) {
        CLEANUP(notes_release)
        struct notes notes = notes_read(query, filter, NOTES_OF_VITALS, host);
        for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
            int key = strings_find(&notes.strings, signs[i].key);
            table_clear(&readings);
            EACH_ROW (struct note, note, &notes.rows)
                if ((int)note->key == key)
                    must(table_append(&readings, note));
            if (readings.count == 0)
                continue;
            struct vital_jump jump = measure(&signs[i], readings.rows, readings.count);
            largest[i] = jump.size > largest[i].size ? jump : largest[i];
        }
    }
    struct table jumps = TABLE_OF(struct vital_jump);
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (largest[i].size >= 1)
            must(table_append(&jumps, &largest[i]));
    table_sort(&jumps, compare_jumps);
    return jumps;
}
