#include "core/symbols/jit_name.h"

#include "core/base/base.h"

#include <ctype.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define MIN_PREFIXED_DIGITS 6 // After "0x". Shorter numbers are offsets and codes.
// Without "0x": a 47-bit or 48-bit address, perhaps with leading zeros. Bundlers' hashes have 8 or
// 20 digits.
#define MIN_BARE_DIGITS 12
#define MAX_BARE_DIGITS 16

static void remove_part(char *start, const char *end) {
    memmove(start, end, strlen(end) + 1);
}

// V8 writes "RegExp:PATTERN" or "RegExp.> src: 'PATTERN' flags: ''", in older versions after
// another tag. .NET can append the pattern to its own method's name.
static void cut_pattern(char *name) {
    static const struct {
        const char *kept;
        const char *then;
    } marks[] = {
        {.kept = "RegExp", .then = ":"},
        {.kept = "RegExp", .then = ".>"},
        {.kept = "RegExp", .then = ".<"},
        {.kept = "_TryFindNextPossibleStartingPosition", .then = "_"},
        {.kept = "_TryMatchAtCurrentPosition", .then = "_"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
        for (char *at = name; (at = strstr(at, marks[i].kept));) {
            at += strlen(marks[i].kept);
            // "RegExp::Compile" is C++.
            if (after_prefix(at, marks[i].then) && !after_prefix(at, "::"))
                *at = 0;
        }
    }
    if (after_prefix(name, "RegExp:"))
        name[strlen("RegExp")] = 0;
}

// The ":LINE:COLUMN" at the end of a name, or its end.
static const char *find_position(const char *name) {
    const char *position = name + strlen(name);
    for (int part = 0; part < 2; part++) {
        const char *digits = position;
        while (digits > name && isdigit((unsigned char)digits[-1]))
            digits--;
        if (digits == position || digits == name || digits[-1] != ':')
            break;
        position = digits - 1;
    }
    return position;
}

// A data: URL is the script itself. Any other may hold a password and a query.
static void cut_url(char *name) {
    char *data = strstr(name, " data:");
    if (data)
        data[strlen(" data:")] = 0;
    char *host = strstr(name, "://");
    if (!host)
        return;
    host += strlen("://");
    char *login_end = memrchr(host, '@', strcspn(host, "/"));
    if (login_end)
        remove_part(host, login_end + 1);
    char *query = strpbrk(host, "?#");
    if (query)
        remove_part(query, find_position(query));
}

// How long the address at the start of WORD is, or 0.
static size_t measure_address(const char *word) {
    if (word[0] == '0' && (word[1] == 'x' || word[1] == 'X')) {
        size_t digits = strspn(word + 2, HEX_DIGITS);
        return digits >= MIN_PREFIXED_DIGITS ? 2 + digits : 0;
    }
    size_t digits = strspn(word, HEX_DIGITS);
    bool is_whole_word = !isalnum((unsigned char)word[digits]);
    return is_whole_word && digits >= MIN_BARE_DIGITS && digits <= MAX_BARE_DIGITS ? digits : 0;
}

// Each goes with the mark that joins it on, as in "Lambda$1/0x00007f3a5c000a08.run".
static void remove_addresses(char *name) {
    char *out = name;
    char previous = ' ';
    for (const char *in = name; *in;) {
        bool may_start = !isalnum((unsigned char)previous) || after_prefix(in, "0x");
        size_t length = may_start ? measure_address(in) : 0;
        if (length == 0) {
            previous = *out++ = *in++;
            continue;
        }
        if (out > name && strchr("/@.+_ ", out[-1]))
            out--;
        in += length;
    }
    *out = 0;
}

void jit_name_scrub(char *name) {
    cut_pattern(name);
    cut_url(name);
    remove_addresses(name);
}
