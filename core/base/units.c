#include "core/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

struct unit {
    const char *names; // Separated by spaces.
    uint64_t factor;
};

static const struct unit duration_units[] = {
    {"s sec secs second seconds", NS_PER_SEC},
    {"ns nsec", 1},
    {"us usec", NS_PER_US},
    {"ms msec", NS_PER_MS},
    {"m min mins minute minutes", 60 * NS_PER_SEC},
    {"h hr hour hours", 3600 * NS_PER_SEC},
    {"d day days", 86400 * NS_PER_SEC},
    {"w week weeks", 604800 * NS_PER_SEC},
    {0},
};

static const struct unit size_units[] = {
    {"b byte bytes", 1},
    {"k kb kib", UINT64_C(1) << 10},
    {"m mb mib", UINT64_C(1) << 20},
    {"g gb gib", UINT64_C(1) << 30},
    {"t tb tib", UINT64_C(1) << 40},
    {0},
};

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool is_one_of(const char *word, size_t length, const char *names) {
    while (*names) {
        size_t name_length = strcspn(names, " ");
        if (name_length == length && strncasecmp(names, word, length) == 0)
            return true;
        names = skip_spaces(names + name_length);
    }
    return false;
}

// One number and its unit. Without a unit, the first of UNITS applies, and the text must end.
static int parse_term(const char **text, const struct unit *units, uint64_t *value) {
    const char *at = *text;
    if (!isdigit((unsigned char)at[at[0] == '.']))
        return -EINVAL;
    unsigned __int128 digits = 0, divisor = 1;
    for (bool fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
        } else if (divisor < NS_PER_SEC) {
            digits = digits * 10 + (unsigned)(*at - '0');
            divisor *= fraction ? 10 : 1;
        }
        if (digits > UINT64_MAX)
            return -ERANGE;
    }
    const char *word = at = skip_spaces(at);
    while (isalpha((unsigned char)*at))
        at++;
    if (at == word && *at)
        return -EINVAL;
    while (at > word && units->names && !is_one_of(word, (size_t)(at - word), units->names))
        units++;
    if (!units->names)
        return -EINVAL;
    digits = digits * units->factor / divisor;
    if (digits > INT64_MAX)
        return -ERANGE;
    *value = (uint64_t)digits;
    *text = skip_spaces(at);
    return 0;
}

int units_parse_duration(const char *text, uint64_t *duration_ns) {
    uint64_t total = 0, term = 0;
    text = skip_spaces(text);
    do {
        int r = parse_term(&text, duration_units, &term);
        if (r < 0)
            return r;
        total += term;
        if (total > INT64_MAX)
            return -ERANGE;
    } while (*text);
    *duration_ns = total;
    return 0;
}

int units_parse_size(const char *text, uint64_t *size_bytes) {
    uint64_t value = 0;
    text = skip_spaces(text);
    int r = parse_term(&text, size_units, &value);
    if (r < 0)
        return r;
    if (*text)
        return -EINVAL;
    *size_bytes = value;
    return 0;
}

int units_parse_count(const char *text, uint64_t *count) {
    text = skip_spaces(text);
    if (!isdigit((unsigned char)*text))
        return -EINVAL;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno == ERANGE)
        return -ERANGE;
    if (*skip_spaces(end))
        return -EINVAL;
    *count = value;
    return 0;
}

int units_parse_bool(const char *text, bool *value) {
    bool yes = is_one_of(text, strlen(text), "1 yes y true on");
    if (!yes && !is_one_of(text, strlen(text), "0 no n false off"))
        return -EINVAL;
    *value = yes;
    return 0;
}

struct units_text units_duration(uint64_t duration_ns) {
    struct units_text out;
    uint64_t seconds = (duration_ns + NS_PER_SEC / 2) / NS_PER_SEC;
    if (duration_ns < NS_PER_US)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " ns", duration_ns);
    else if (duration_ns < NS_PER_MS)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " us", duration_ns / NS_PER_US);
    else if (duration_ns < NS_PER_SEC)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " ms", duration_ns / NS_PER_MS);
    else if (seconds < 60)
        snprintf(out.text, sizeof out.text, "%.1f s", (double)duration_ns / NS_PER_SEC);
    else if (seconds < 3600)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " min %" PRIu64 " s", seconds / 60,
                 seconds % 60);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 " h %" PRIu64 " min", seconds / 3600,
                 seconds / 60 % 60);
    return out;
}

struct units_text units_size(uint64_t size_bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct units_text out;
    double size = (double)size_bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < ARRAY_SIZE(names); unit++)
        size /= 1024;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, size, names[unit]);
    return out;
}
