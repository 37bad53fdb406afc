// Which samples a command is about. A sample must match every kind of condition that is given,
// and any one value of each kind.
#pragma once

#include "client/view/query/slice.h"

#define KIND(stream_kind) (1U << (stream_kind))
#define KINDS_SAMPLED (KIND(STREAM_CPU) | KIND(STREAM_EVENT))
#define KINDS_ALL (KINDS_SAMPLED | KIND(STREAM_WAITS) | KIND(STREAM_SWITCHES))
#define FILTER_MAX_VALUES 64

enum filter_name {
    FILTER_HOST,
    FILTER_EVENT,
    FILTER_UNIT,
    FILTER_CONTAINER,
    FILTER_PROCESS,
    FILTER_COMM,
    FILTER_MODULE,
    FILTER_SYMBOL,
    FILTER_NAMES,
};

enum filter_number {
    FILTER_CPU,
    FILTER_PID,
    FILTER_TID,
    FILTER_NUMBERS,
};

// Each value is a name, or a list of names and shell patterns separated by commas. Borrowed.
struct name_list {
    const char *values[FILTER_MAX_VALUES];
    uint32_t count;
    bool literal; // The values are whole names only.
};

struct number_list {
    struct {
        uint32_t first, last;
    } ranges[FILTER_MAX_VALUES];
    uint32_t count;
};

struct filter {
    struct span span;
    uint32_t kinds;
    bool one_clock; // Of several CPU clocks in a file, take the first alone.
    bool leaf_only; // Modules and symbols must match the innermost frame, not just any.
    struct name_list names[FILTER_NAMES];
    struct number_list numbers[FILTER_NUMBERS];
};

// Both return -E2BIG past FILTER_MAX_VALUES. Numbers are like "1,4-7", or else -EINVAL.
int name_list_add(struct name_list *list, const char *text);
int filter_add_numbers(struct filter *filter, enum filter_number which, const char *text);
// Replace the condition with exactly this value.
void filter_set_name(struct filter *filter, enum filter_name which, const char *name);
void filter_set_number(struct filter *filter, enum filter_number which, uint32_t number);

// FILTER with every event of every kind in place of its own.
struct filter filter_for_all_events(const struct filter *filter);
// FILTER with every stream of this kind in place of its events.
struct filter filter_for_kind(const struct filter *filter, enum stream_kind kind);
// FILTER with this event alone, whose name it borrows.
struct filter filter_for_event(const struct filter *filter, const struct chunk_stream *event);

bool filter_has_name(const struct filter *filter, enum filter_name which, const char *name);
bool filter_has_number(const struct filter *filter, enum filter_number which, uint32_t number);
bool filter_has_stream(const struct filter *filter, const struct chunk_stream *stream);
// The same, with `one_clock` applied for the file that holds the stream.
bool filter_has_stream_of(const struct filter *filter, const struct source *source,
                          const struct chunk_stream *stream);
// Whether it leaves out anything but whole streams.
bool filter_is_narrow(const struct filter *filter);

// Remove the slice's other samples: by time, CPU and thread, and then, once their frames have all
// the names that they will get, by stack. The second uses the slice's memos.
void filter_samples(const struct filter *filter, struct slice *slice);
void filter_stacks(const struct filter *filter, struct slice *slice);
