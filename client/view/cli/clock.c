#include "client/view/cli/clock.h"

// A day is this short when the clocks go forward.
#define SHORTEST_DAY_NS (23 * 3600 * NS_PER_SEC)

static bool shows_date, shows_offset;

struct tm clock_local(int64_t time_ns) {
    // Samples come in their hundreds for each second, and localtime_r is slow.
    static struct tm last;
    static time_t last_seconds = -1;
    time_t seconds = time_ns / SECOND_NS;
    if (seconds != last_seconds)
        localtime_r(&seconds, &last);
    last_seconds = seconds;
    return last;
}

int64_t clock_next_offset_change(struct span span) {
    long offset = clock_local(span.start_ns).tm_gmtoff;
    // No zone changes its offset and back within a day, so go by days, and then by halves.
    int64_t same_ns = span.start_ns, other_ns = span.start_ns;
    while (clock_local(other_ns).tm_gmtoff == offset) {
        if (other_ns >= span.end_ns)
            return span.end_ns;
        same_ns = other_ns;
        other_ns = MIN(other_ns + DAY_SECONDS * SECOND_NS, span.end_ns);
    }
    while (other_ns - same_ns > 1) {
        int64_t middle_ns = same_ns + (other_ns - same_ns) / 2;
        if (clock_local(middle_ns).tm_gmtoff == offset)
            same_ns = middle_ns;
        else
            other_ns = middle_ns;
    }
    return other_ns;
}

void clock_set_recording(struct span recorded) {
    shows_date = span_ns(recorded) >= SHORTEST_DAY_NS;
    shows_offset = clock_next_offset_change(recorded) < recorded.end_ns;
}

struct units_text clock_time(int64_t time_ns, int decimals) {
    struct units_text out;
    struct tm time = clock_local(time_ns);
    size_t length = shows_date ? strftime(out.text, sizeof out.text, "%FT", &time) : 0;
    snprintf(out.text + length, sizeof out.text - length, "%02d:%02d:%02d.%09d", time.tm_hour,
             time.tm_min, time.tm_sec, (int)(time_ns % SECOND_NS));
    length += decimals > 0 ? strlen("00:00:00.") + (size_t)decimals : strlen("00:00:00");
    out.text[length] = 0;
    if (shows_offset) {
        int minutes = (int)labs(time.tm_gmtoff) / 60;
        snprintf(out.text + length, sizeof out.text - length, "%c%02d:%02d",
                 time.tm_gmtoff < 0 ? '-' : '+', minutes / 60, minutes % 60);
    }
    return out;
}

static struct units_text format_time(int64_t time_ns, bool with_date) {
    struct units_text out;
    struct tm time = clock_local(time_ns);
    if (strftime(out.text, sizeof out.text, with_date ? "%F %T %Z" : "%T", &time) == 0)
        out.text[0] = 0;
    return out;
}

struct units_text clock_time_of_day(int64_t time_ns) {
    return format_time(time_ns, false);
}

struct units_text clock_date(int64_t time_ns) {
    return format_time(time_ns, true);
}

struct span_text clock_span(struct span span) {
    struct span_text out;
    snprintf(out.text, sizeof out.text, "%.40s..%.40s", clock_time(span.start_ns, 3).text,
             clock_time(span.end_ns + (int64_t)NS_PER_MS - 1, 3).text);
    return out;
}
