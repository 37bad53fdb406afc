#include "client/view/query/filter.h"

#include <ctype.h>
#include <fnmatch.h>

int name_list_add(struct name_list *list, const char *text) {
    if (list->count == FILTER_MAX_VALUES)
        return -E2BIG;
    list->values[list->count++] = text;
    return 0;
}

static bool take_number(const char **text, uint32_t *number) {
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    unsigned long long value = strtoull(*text, &end, 10);
    *text = end + strspn(end, " ");
    *number = (uint32_t)value;
    return value <= UINT32_MAX;
}

int filter_add_numbers(struct filter *filter, enum filter_number which, const char *text) {
    struct number_list *list = &filter->numbers[which];
    do {
        uint32_t first, last;
        if (!take_number(&text, &first))
            return -EINVAL;
        last = first;
        if (*text == '-') {
            text++;
            if (!take_number(&text, &last) || last < first)
                return -EINVAL;
        }
        if (*text && *text != ',')
            return -EINVAL;
        if (list->count == FILTER_MAX_VALUES)
            return -E2BIG;
        list->ranges[list->count].first = first;
        list->ranges[list->count++].last = last;
    } while (*text++);
    return 0;
}

void filter_set_name(struct filter *filter, enum filter_name which, const char *name) {
    filter->names[which] = (struct name_list){.values = {name}, .count = 1, .literal = true};
}

void filter_set_number(struct filter *filter, enum filter_number which, uint32_t number) {
    filter->numbers[which] = (struct number_list){.ranges = {{number, number}}, .count = 1};
}

struct filter filter_for_kind(const struct filter *filter, enum stream_kind kind) {
    struct filter other = *filter;
    other.kinds = KIND(kind);
    other.names[FILTER_EVENT].count = 0;
    return other;
}

struct filter filter_for_all_events(const struct filter *filter) {
    struct filter other = filter_for_kind(filter, STREAM_CPU);
    other.kinds = KINDS_ALL;
    other.one_clock = false;
    return other;
}

struct filter filter_for_event(const struct filter *filter, const struct chunk_stream *event) {
    struct filter other = filter_for_kind(filter, event->kind);
    filter_set_name(&other, FILTER_EVENT, event->name);
    other.one_clock = false;
    return other;
}

// The short forms that people type: "redis" for redis.service, the start of a container id.
static bool is_short_for(enum filter_name which, const char *word, const char *name) {
    const char *rest = after_prefix(name, word);
    switch (which) {
    case FILTER_UNIT:
        return rest && streq(rest, ".service");
    case FILTER_CONTAINER:
        return rest && *word;
    case FILTER_EVENT:
        return rest && *rest == '/';
    case FILTER_COMM:
    case FILTER_PROCESS: // The kernel keeps 15 bytes of a name.
        return strlen(name) == 15 && after_prefix(word, name);
    case FILTER_SYMBOL: // A C++ function without its parameters.
        return rest && *rest == '(';
    default:
        return false;
    }
}

static bool matches_list(enum filter_name which, const char *list, const char *name) {
    char word[CHUNK_MAX_STRING_BYTES + 1];
    do {
        size_t length = strcspn(list, ",");
        size_t kept = MIN(length, sizeof word - 1);
        memcpy(word, list, kept);
        word[kept] = 0;
        // Brackets are far more often part of a name, as in [kernel], than of a pattern.
        if (streq(word, name) || is_short_for(which, word, name) ||
            (strpbrk(word, "*?") && fnmatch(word, name, 0) == 0))
            return true;
        list += length;
    } while (*list++);
    return false;
}

bool filter_has_name(const struct filter *filter, enum filter_name which, const char *name) {
    const struct name_list *list = &filter->names[which];
    for (uint32_t i = 0; i < list->count; i++) {
        const char *value = list->values[i];
        // The commas in a C++ name separate no alternatives.
        bool whole = list->literal || (which == FILTER_SYMBOL && strstr(value, ", "));
        if (streq(value, name) || (!whole && matches_list(which, value, name)))
            return true;
    }
    return list->count == 0;
}

bool filter_has_number(const struct filter *filter, enum filter_number which, uint32_t number) {
    const struct number_list *list = &filter->numbers[which];
    for (uint32_t i = 0; i < list->count; i++)
        if (number >= list->ranges[i].first && number <= list->ranges[i].last)
            return true;
    return list->count == 0;
}

bool filter_has_stream(const struct filter *filter, const struct chunk_stream *stream) {
    static const char *const kind_names[] = {
        [STREAM_CPU] = "cpu", [STREAM_WAITS] = "waits", [STREAM_SWITCHES] = "switches"};
    if (stream->kind > STREAM_SWITCHES || !(filter->kinds & KIND(stream->kind)))
        return false;
    const char *kind_name = kind_names[stream->kind];
    return filter_has_name(filter, FILTER_EVENT, stream->name) ||
           (kind_name && filter_has_name(filter, FILTER_EVENT, kind_name));
}

bool filter_has_stream_of(const struct filter *filter, const struct source *source,
                          const struct chunk_stream *stream) {
    bool is_second_clock =
        stream->kind == STREAM_CPU && source->cpu_event && !streq(source->cpu_event, stream->name);
    return filter_has_stream(filter, stream) && !(filter->one_clock && is_second_clock);
}

bool filter_is_narrow(const struct filter *filter) {
    bool narrow = span_ns(filter->span) < span_ns(ALL_TIME);
    for (int i = 0; i < FILTER_NAMES; i++)
        narrow |= i != FILTER_EVENT && filter->names[i].count > 0;
    for (int i = 0; i < FILTER_NUMBERS; i++)
        narrow |= filter->numbers[i].count > 0;
    return narrow;
}

static bool has_thread(const struct filter *filter, const struct slice *slice,
                       const struct chunk_thread *thread) {
    const char *process = name_or_unknown(slice_string(slice, thread_process(thread)));
    const char *comm = name_or_unknown(slice_string(slice, thread->comm));
    return filter_has_number(filter, FILTER_PID, thread->pid) &&
           filter_has_number(filter, FILTER_TID, thread->tid) &&
           filter_has_name(filter, FILTER_COMM, comm) &&
           filter_has_name(filter, FILTER_PROCESS, process) &&
           filter_has_name(filter, FILTER_UNIT, slice_string(slice, thread->unit)) &&
           filter_has_name(filter, FILTER_CONTAINER, slice_string(slice, thread->container));
}

static bool has_frame(const struct filter *filter, struct frame_view frame, struct buffer *label) {
    if (!filter_has_name(filter, FILTER_MODULE, frame.module) &&
        !filter_has_name(filter, FILTER_MODULE, name_or_unknown(path_base(frame.module))))
        return false;
    if (filter_has_name(filter, FILTER_SYMBOL, name_or_unknown(frame.name)))
        return true;
    if (*frame.name && frame.kind != MODULE_KERNEL)
        return false;
    buffer_clear(label);
    frame_put_label(label, frame);
    return filter_has_name(filter, FILTER_SYMBOL, buffer_text(label));
}

static void mark_stacks(const struct filter *filter, struct slice *slice) {
    CLEANUP(buffer_release) struct buffer label = {0};
    const struct chunk_frame *frames = chunk_frames(slice->chunk);
    const struct chunk_stack *stacks = chunk_stacks(slice->chunk);
    uint32_t *frame_wanted = slice_memo(slice, CHUNK_FRAMES);
    uint32_t *wanted = slice_memo(slice, CHUNK_STACKS);
    for (uint32_t i = 0; i < chunk_count(slice->chunk, CHUNK_FRAMES); i++) {
        bool same = i > 0 && frames[i].name && frames[i].name == frames[i - 1].name &&
                    frames[i].module == frames[i - 1].module;
        frame_wanted[i] =
            same ? frame_wanted[i - 1] : has_frame(filter, slice_frame(slice, i), &label);
    }
    for (uint32_t i = 1; i < chunk_count(slice->chunk, CHUNK_STACKS); i++)
        wanted[i] = frame_wanted[stacks[i].frame] | (wanted[stacks[i].parent] & !filter->leaf_only);
    wanted[0] = frame_wanted[0];
}

void filter_samples(const struct filter *filter, struct slice *slice) {
    if (!filter_is_narrow(filter))
        return;
    struct chunk *chunk = slice->chunk;
    uint32_t threads = chunk_count(chunk, CHUNK_THREADS), kept = 0;
    CLEANUP(freep) bool *wanted = NEW_ARRAY(bool, threads);
    for (uint32_t i = 0; i < threads; i++)
        wanted[i] = has_thread(filter, slice, slice_thread(slice, i));
    EACH_SAMPLE (sample, slice) {
        int64_t end_ns = (int64_t)sample->time_ns;
        int64_t start_ns = chunk->stream.kind == STREAM_WAITS ? wait_span(sample).start_ns : end_ns;
        if (wanted[sample->thread] && span_touches(filter->span, start_ns, end_ns) &&
            filter_has_number(filter, FILTER_CPU, sample->cpu))
            chunk_samples(chunk)[kept++] = *sample;
    }
    chunk->tables[CHUNK_SAMPLES].count = kept;
}

void filter_stacks(const struct filter *filter, struct slice *slice) {
    if (filter->names[FILTER_SYMBOL].count + filter->names[FILTER_MODULE].count == 0)
        return;
    slice_reset_memos(slice);
    mark_stacks(filter, slice);
    uint32_t kept = 0;
    EACH_SAMPLE (sample, slice)
        if (slice_memo(slice, CHUNK_STACKS)[sample->stack])
            chunk_samples(slice->chunk)[kept++] = *sample;
    slice->chunk->tables[CHUNK_SAMPLES].count = kept;
}
