#include "client/view/cli/time_parse.h"

#include "client/view/cli/clock.h"

#include <ctype.h>
#include <strings.h>

#define MAX_UNIX_SECONDS (TIME_MAX_NS / SECOND_NS)
// A time without a date is tried on these days, counted from the recording's last.
#define FIRST_DAY (-2)
#define LAST_DAY 1
#define MAX_MEANINGS (2 * (LAST_DAY - FIRST_DAY + 1))
// 23:59..00:01 crosses midnight, but 08:05..08:03 is more likely a slip than nearly a whole day.
#define LONGEST_OVERNIGHT_NS (12 * 3600 * NS_PER_SEC)

// A clock time as it was typed.
struct wall_time {
    int64_t seconds;  // What its Unix time would be in UTC. Without a date, since midnight.
    struct span part; // Of that second: where the moment starts and ends.
    bool has_date;
    bool has_offset;
    long offset_seconds;
    const char *zone; // An abbreviation of the local zone, such as "CEST", or NULL.
};

struct meaning {
    struct span moment;
    int64_t day; // Of a clock time: its date, in days since 1970.
};

// What a text can mean, the earliest first.
struct meanings {
    struct meaning items[MAX_MEANINGS];
    uint32_t count;
    bool is_clock_time;
    bool lacks_date;
};

// Reads ".123", if it is there, into a moment that is one second long.
static const char *take_fraction(const char *text, struct span *moment) {
    int64_t digit_ns = SECOND_NS;
    if (text[0] == '.' && isdigit((unsigned char)text[1]))
        for (text++; isdigit((unsigned char)*text); text++) {
            digit_ns /= 10;
            moment->start_ns += (*text - '0') * digit_ns;
        }
    moment->end_ns = moment->start_ns + MAX(digit_ns, 1);
    return text;
}

// Returns the rest of TEXT, or NULL if it does not start with a day that exists.
static const char *take_date(const char *text, struct wall_time *wall) {
    struct tm date = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    int day = date.tm_mday;
    time_t seconds = timegm(&date);
    if (!rest || date.tm_mday != day)
        return NULL;
    wall->seconds = seconds;
    wall->has_date = true;
    return rest;
}

static const char *take_time_of_day(const char *text, struct wall_time *wall) {
    struct tm time = {0};
    const char *rest = strptime(text, "%H:%M", &time);
    wall->part = (struct span){.end_ns = 60 * SECOND_NS};
    if (rest && *rest == ':') {
        rest = strptime(rest, ":%S", &time);
        if (rest)
            rest = take_fraction(rest, &wall->part);
    }
    wall->seconds += time.tm_hour * 3600 + time.tm_min * 60 + time.tm_sec;
    return rest;
}

static int parse_zone(const char *text, struct wall_time *wall) {
    text += strspn(text, " ");
    if (*text == '+' || *text == '-') {
        struct tm time = {0};
        const char *rest = strptime(text, "%z", &time);
        wall->has_offset = true;
        wall->offset_seconds = time.tm_gmtoff;
        return rest && !*rest ? 0 : -EINVAL;
    }
    if (streq(text, "Z") || streq(text, "UTC"))
        wall->has_offset = true;
    else if (*text)
        wall->zone = text;
    return 0;
}

static int parse_wall_time(const char *text, struct wall_time *wall) {
    const char *rest = take_date(text, wall);
    if (rest && *rest != ' ' && *rest != 'T')
        return -EINVAL;
    rest = take_time_of_day(rest ? rest + 1 : text, wall);
    return rest ? parse_zone(rest, wall) : -EINVAL;
}

static int64_t seconds_to_ns(int64_t seconds) {
    return MIN(MAX(seconds, 0), MAX_UNIX_SECONDS - 60) * SECOND_NS;
}

static void add_meaning(struct meanings *meanings, int64_t time_ns, struct span part, int64_t day) {
    struct span moment = {.start_ns = time_ns + part.start_ns, .end_ns = time_ns + part.end_ns};
    meanings->items[meanings->count++] = (struct meaning){.moment = moment, .day = day};
}

// Adds the moments at which the clock shows SECONDS: one, or two if it is set back meanwhile.
static void add_meanings_on_day(struct meanings *meanings, const struct wall_time *wall,
                                int64_t seconds) {
    int64_t day = seconds / DAY_SECONDS;
    if (wall->has_offset) {
        add_meaning(meanings, seconds_to_ns(seconds - wall->offset_seconds), wall->part, day);
        return;
    }
    struct span around = {.start_ns = seconds_to_ns(seconds - DAY_SECONDS),
                          .end_ns = seconds_to_ns(seconds + DAY_SECONDS)};
    const long offsets[] = {clock_local(around.start_ns).tm_gmtoff,
                            clock_local(around.end_ns).tm_gmtoff};
    size_t offset_count = offsets[0] == offsets[1] ? 1 : 2;
    bool was_skipped = true;
    for (size_t i = 0; i < offset_count; i++) {
        int64_t time_ns = seconds_to_ns(seconds - offsets[i]);
        struct tm shown = clock_local(time_ns);
        if (shown.tm_gmtoff != offsets[i])
            continue;
        was_skipped = false;
        if (!wall->zone || strcasecmp(wall->zone, shown.tm_zone) == 0)
            add_meaning(meanings, time_ns, wall->part, day);
    }
    if (was_skipped && !wall->zone)
        add_meaning(meanings, clock_next_offset_change(around), (struct span){.end_ns = 1}, day);
}

static int read_clock_time(const char *text, struct span recorded, struct meanings *meanings) {
    struct wall_time wall = {0};
    if (parse_wall_time(text, &wall) < 0)
        return -EINVAL;
    meanings->is_clock_time = true;
    meanings->lacks_date = !wall.has_date;
    if (wall.has_date) {
        add_meanings_on_day(meanings, &wall, wall.seconds);
    } else {
        long offset =
            wall.has_offset ? wall.offset_seconds : clock_local(recorded.end_ns).tm_gmtoff;
        int64_t last_day = (recorded.end_ns / SECOND_NS + offset) / DAY_SECONDS;
        for (int64_t day = last_day + FIRST_DAY; day <= last_day + LAST_DAY; day++)
            add_meanings_on_day(meanings, &wall, day * DAY_SECONDS + wall.seconds);
    }
    return meanings->count > 0 ? 0 : -EINVAL;
}

// From one midnight to the next, which is not always 24 hours.
static int parse_whole_day(const char *text, struct span *moment) {
    struct wall_time wall = {0};
    const char *rest = take_date(text, &wall);
    if (!rest || *rest)
        return -EINVAL;
    struct meanings starts = {0}, ends = {0};
    add_meanings_on_day(&starts, &wall, wall.seconds);
    add_meanings_on_day(&ends, &wall, wall.seconds + DAY_SECONDS);
    moment->start_ns = starts.items[0].moment.start_ns;
    moment->end_ns = ends.items[0].moment.start_ns;
    return 0;
}

static int parse_unix_time(const char *text, struct span *moment) {
    char *rest;
    int64_t number = time_clamp(strtoll(text, &rest, 10));
    if (number > MAX_UNIX_SECONDS) {
        *moment = (struct span){number, number + 1};
        return *rest ? -EINVAL : 0;
    }
    *moment = (struct span){number * SECOND_NS};
    return *take_fraction(rest, moment) ? -EINVAL : 0;
}

static int parse_distance(const char *text, int64_t trigger_ns, struct span *moment) {
    uint64_t distance = 0;
    bool is_signed = *text == '-' || *text == '+';
    if (!streq(text, "trigger") && units_parse_duration(text + is_signed, &distance) < 0)
        return -EINVAL;
    // Without a sign, "30s" could as well count from the start.
    if (!is_signed && distance > 0)
        return -EINVAL;
    int64_t time_ns = time_clamp(trigger_ns + (*text == '-' ? -1 : 1) * duration_clamp(distance));
    *moment = (struct span){.start_ns = time_ns, .end_ns = time_ns + 1};
    return 0;
}

static int read_meanings(const char *text, struct time_context context, struct meanings *meanings) {
    *meanings = (struct meanings){0};
    if (strchr(text, ':'))
        return read_clock_time(text, context.recorded, meanings);
    struct span *only = &meanings->items[meanings->count++].moment;
    const char *digits = text + (*text == '@');
    if (strspn(digits, "0123456789") >= 9)
        return parse_unix_time(digits, only);
    if (isdigit((unsigned char)*text) && strchr(text, '-'))
        return parse_whole_day(text, only);
    return parse_distance(text, context.trigger_ns, only);
}

// The best of the spans that a text can mean, so far.
struct choice {
    struct span recorded;
    struct span best;
    uint32_t offered;
    uint32_t in_recording;
};

// How far the span's ends are outside the recording.
static uint64_t overhang_ns(struct span recorded, struct span span) {
    int64_t from_ns = MAX(recorded.start_ns - span.start_ns, span.start_ns - recorded.end_ns);
    int64_t to_ns = MAX(recorded.start_ns - span.end_ns, span.end_ns - recorded.end_ns);
    return (uint64_t)MAX(from_ns, 0) + (uint64_t)MAX(to_ns, 0);
}

static bool is_in_recording(struct span recorded, struct span span) {
    return span_touches(span, recorded.start_ns, recorded.end_ns);
}

// Spans are offered in order of their start, so that of equals the latest is kept.
static bool is_better(const struct choice *choice, struct span span) {
    bool is_inside = is_in_recording(choice->recorded, span);
    if (is_inside != is_in_recording(choice->recorded, choice->best))
        return is_inside;
    uint64_t overhang = overhang_ns(choice->recorded, span);
    uint64_t best_overhang = overhang_ns(choice->recorded, choice->best);
    if (overhang != best_overhang)
        return overhang < best_overhang;
    return span_ns(span) <= span_ns(choice->best);
}

static void offer(struct choice *choice, struct span span) {
    if (span.end_ns <= span.start_ns)
        return;
    choice->in_recording += overhang_ns(choice->recorded, span) == 0;
    if (choice->offered++ == 0 || is_better(choice, span))
        choice->best = span;
}

static int conclude(const struct choice *choice, struct span *span) {
    if (choice->offered == 0)
        return -EINVAL;
    *span = choice->best;
    return choice->in_recording > 1 ? TIME_IS_AMBIGUOUS : 0;
}

int time_parse(const char *text, struct time_context context, struct span *moment) {
    struct meanings meanings;
    if (read_meanings(text, context, &meanings) < 0)
        return -EINVAL;
    struct choice choice = {.recorded = context.recorded};
    for (uint32_t i = 0; i < meanings.count; i++)
        offer(&choice, meanings.items[i].moment);
    return conclude(&choice, moment);
}

// FROM or TO is empty, or both.
static int parse_open_span(const char *from, const char *to, struct time_context context,
                           struct span *span) {
    struct span moment = ALL_TIME, result = ALL_TIME;
    int r = *from || *to ? time_parse(*from ? from : to, context, &moment) : 0;
    if (*to)
        result.end_ns = moment.start_ns;
    else
        result.start_ns = moment.start_ns;
    if (r < 0 || span_ns(result) == 0)
        return -EINVAL;
    *span = result;
    return r;
}

// The two ends are chosen together: 02:50..02:10 can be twenty minutes, and 23:59..00:01 two.
static int parse_closed_span(const char *from, const char *to, struct time_context context,
                             struct span *span) {
    struct meanings starts, ends;
    if (read_meanings(from, context, &starts) < 0 || read_meanings(to, context, &ends) < 0)
        return -EINVAL;
    bool guesses_day =
        starts.is_clock_time && ends.is_clock_time && (starts.lacks_date || ends.lacks_date);
    struct choice choice = {.recorded = context.recorded};
    for (const struct meaning *start = starts.items; start < starts.items + starts.count; start++)
        for (const struct meaning *end = ends.items; end < ends.items + ends.count; end++) {
            struct span both = {.start_ns = start->moment.start_ns, .end_ns = end->moment.start_ns};
            bool is_plausible = start->day == end->day || span_ns(both) <= LONGEST_OVERNIGHT_NS ||
                                overhang_ns(context.recorded, both) <= 60 * NS_PER_SEC;
            if (!guesses_day || is_plausible)
                offer(&choice, both);
        }
    return conclude(&choice, span);
}

int time_parse_span(const char *text, struct time_context context, struct span *span) {
    CLEANUP(freep) char *copy = must_have(strdup(text));
    char *dots = strstr(copy, "..");
    if (dots)
        *dots = 0;
    const char *from = text_trim(copy), *to = dots ? text_trim(dots + 2) : "";
    if (!dots && *from != '-')
        return time_parse(from, context, span);
    if (*from && *to)
        return parse_closed_span(from, to, context, span);
    return parse_open_span(from, to, context, span);
}
