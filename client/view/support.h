// What every part of profview uses. The viewer holds nothing that could be lost, so when memory
// runs out it says so and exits, and its functions need no error path for that.
#pragma once

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/table.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <inttypes.h>

#define EXIT_USAGE 2

// Print "profview: MESSAGE" on standard error, with control characters escaped.
void complain(const char *format, ...) PRINTF(1, 2);
_Noreturn void die(int status, const char *format, ...) PRINTF(2, 3);
_Noreturn void die_for_memory(void);

// For results whose only error is -ENOMEM.
static inline uint32_t must(int result) {
    if (result < 0)
        die_for_memory();
    return (uint32_t)result;
}

static inline void *must_have(void *pointer) {
    if (!pointer)
        die_for_memory();
    return pointer;
}

#define NEW_ARRAY(type, count) ((type *)must_have(calloc(MAX((size_t)(count), 1), sizeof(type))))

// Runs the next statement with ROW pointing at each row of TABLE, which must not grow meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_ROW(type, row, table)                                                                 \
    for (type *row = (table)->rows, *row##_end = row ? row + (table)->count : NULL;                \
         row != row##_end; row++)
// NOLINTEND(bugprone-macro-parentheses)

// The row with ROW's key, which is added if there is none. Valid until the next is added.
static inline void *table_upsert(struct table *table, const void *row) {
    return table_row(table, must(table_intern(table, row)));
}

// Row number ROW, with zeroed rows added up to it.
static inline void *table_reach(struct table *table, uint32_t row) {
    if (row >= table->count)
        must(table_extend(table, row + 1 - table->count));
    return table_row(table, row);
}

// After this, lookups by key are no longer valid.
void table_sort(struct table *table, int (*compare)(const void *, const void *));

// The buffer's contents as a string.
const char *buffer_text(struct buffer *buffer);

static inline void buffer_put_text(struct buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text));
}

// Appends the number in decimal, several times faster than buffer_printf.
void buffer_put_number(struct buffer *buffer, uint64_t number);
// Appends TEXT as a JSON string.
void buffer_put_json(struct buffer *buffer, const char *text);
// A number with four decimals.
json_object *json_new_real(double value);

static inline void json_set_real(json_object **object, const char *key, double value) {
    json_set(object, key, json_new_real(value));
}

// Whether NAME matches one of PATTERNS, which are separated by spaces and may use `*`.
bool name_matches(const char *patterns, const char *name);

static inline double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

// Times come from files, so they are kept in a range where sums and differences can't overflow.
#define TIME_MAX_NS (INT64_MAX / 2)

static inline int64_t time_clamp(int64_t time_ns) {
    return MIN(MAX(time_ns, 0), TIME_MAX_NS);
}

static inline int64_t duration_clamp(uint64_t duration_ns) {
    return (int64_t)MIN(duration_ns, (uint64_t)TIME_MAX_NS);
}

// Unix time, from start_ns up to but not including end_ns.
struct span {
    int64_t start_ns;
    int64_t end_ns;
};

#define ALL_TIME ((struct span){0, TIME_MAX_NS + 1})

static inline struct span span_intersect(struct span a, struct span b) {
    int64_t start_ns = MAX(a.start_ns, b.start_ns);
    return (struct span){start_ns, MAX(start_ns, MIN(a.end_ns, b.end_ns))};
}

static inline struct span span_join(struct span a, struct span b) {
    return (struct span){MIN(a.start_ns, b.start_ns), MAX(a.end_ns, b.end_ns)};
}

static inline uint64_t span_ns(struct span span) {
    return (uint64_t)(span.end_ns - span.start_ns);
}

// Whether anything from START_NS to END_NS, both included, is in the span.
static inline bool span_touches(struct span span, int64_t start_ns, int64_t end_ns) {
    return end_ns >= span.start_ns && start_ns < span.end_ns;
}

static inline void json_set_span(json_object **object, struct span span) {
    json_set_int(object, "start_ns", span.start_ns);
    json_set_int(object, "end_ns", span.end_ns);
}
