#include "client/view/cli/clock.h"

#include <ctype.h>

#define SECOND_NS ((int64_t)NS_PER_SEC)
#define MAX_UNIX_SECONDS (TIME_MAX_NS / SECOND_NS)

static struct tm local_time(int64_t time_ns) {
    // Samples come in their hundreds for each second, and localtime_r is slow.
    static struct tm last;
    static time_t last_seconds = -1;
    time_t seconds = time_ns / SECOND_NS;
    if (seconds != last_seconds)
        localtime_r(&seconds, &last);
    last_seconds = seconds;
    return last;
}

struct units_text clock_time(int64_t time_ns, int decimals) {
    struct units_text out;
    struct tm time = local_time(time_ns);
    snprintf(out.text, sizeof out.text, "%02d:%02d:%02d.%09d", time.tm_hour, time.tm_min,
             time.tm_sec, (int)(time_ns % SECOND_NS));
    out.text[decimals > 0 ? 9 + decimals : 8] = 0;
    return out;
}

struct units_text clock_date(int64_t time_ns) {
    struct units_text out;
    struct tm time = local_time(time_ns);
    if (strftime(out.text, sizeof out.text, "%F %T %Z", &time) == 0)
        out.text[0] = 0;
    return out;
}

struct units_text clock_span(struct span span) {
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%.12s..%.12s", clock_time(span.start_ns, 3).text,
             clock_time(span.end_ns + (int64_t)NS_PER_MS - 1, 3).text);
    return out;
}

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

static int64_t unix_time_ns(struct tm time, bool utc) {
    time.tm_isdst = -1;
    time_t seconds = utc ? timegm(&time) : mktime(&time);
    return MIN(MAX(seconds, 0), MAX_UNIX_SECONDS - 60) * SECOND_NS;
}

static int64_t distance_ns(struct span span, int64_t time_ns) {
    return MAX(MAX(span.start_ns - time_ns, time_ns - span.end_ns), 0);
}

static int parse_wall_time(const char *text, struct span recorded, struct span *moment) {
    struct tm time = local_time(recorded.end_ns), dated = time;
    const char *rest = strptime(text, "%Y-%m-%d", &dated);
    bool has_date = rest && (*rest == ' ' || *rest == 'T');
    if (has_date)
        time = dated;
    time.tm_sec = 0;
    rest = strptime(has_date ? rest + 1 : text, "%H:%M", &time);
    bool has_seconds = rest && *rest == ':';
    if (has_seconds)
        rest = strptime(rest, ":%S", &time);
    if (!rest)
        return -EINVAL;
    struct span part = {0, 60 * SECOND_NS};
    if (has_seconds)
        rest = take_fraction(rest, &part);
    rest += strspn(rest, " ");
    bool utc = streq(rest, "Z") || streq(rest, "UTC");
    if (*rest && !utc)
        return -EINVAL;

    int64_t best_ns = unix_time_ns(time, utc);
    for (int days = -1; days <= 1 && !has_date; days += 2) {
        struct tm other = time;
        other.tm_mday += days;
        int64_t other_ns = unix_time_ns(other, utc);
        if (distance_ns(recorded, other_ns) < distance_ns(recorded, best_ns))
            best_ns = other_ns;
    }
    *moment = (struct span){best_ns + part.start_ns, best_ns + part.end_ns};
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

int clock_parse(const char *text, struct span recorded, int64_t trigger_ns, struct span *moment) {
    if (strchr(text, ':'))
        return parse_wall_time(text, recorded, moment);
    if (strspn(text + (*text == '@'), "0123456789") >= 9)
        return parse_unix_time(text + (*text == '@'), moment);
    uint64_t distance = 0;
    bool is_signed = *text == '-' || *text == '+';
    // Without a sign, "30s" could as well count from the start.
    if (!streq(text, "trigger") &&
        (units_parse_duration(text + is_signed, &distance) < 0 || (!is_signed && distance > 0)))
        return -EINVAL;
    int64_t time_ns = time_clamp(trigger_ns + (*text == '-' ? -1 : 1) * duration_clamp(distance));
    *moment = (struct span){time_ns, time_ns + 1};
    return 0;
}

int clock_parse_span(const char *text, struct span recorded, int64_t trigger_ns,
                     struct span *span) {
    CLEANUP(freep) char *copy = must_have(strdup(text));
    char *dots = strstr(copy, "..");
    if (dots)
        *dots = 0;
    const char *from = text_trim(copy), *to = dots ? text_trim(dots + 2) : "";
    struct span first = ALL_TIME, last = {ALL_TIME.end_ns};
    if (((*from || !dots) && clock_parse(from, recorded, trigger_ns, &first) < 0) ||
        (*to && clock_parse(to, recorded, trigger_ns, &last) < 0))
        return -EINVAL;
    *span = (struct span){first.start_ns, dots || *from == '-' ? last.start_ns : first.end_ns};
    return span->end_ns > span->start_ns ? 0 : -EINVAL;
}
