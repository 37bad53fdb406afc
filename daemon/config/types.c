#include "daemon/config/types.h"

#include "core/base/units.h"

#include <ctype.h>

struct unit {
    uint64_t factor;
    const char *suffix;
};

int config_refuse(const struct config_key *key, const char *value, struct error *error) {
    return error_set(error, -EINVAL, "%s=%.200s is not valid. Give %s", key->name, value,
                     key->example);
}

static int set_number(const struct config_key *key, uint64_t *member, const char *value,
                      struct error *error, int (*parse)(const char *, uint64_t *)) {
    uint64_t number = 0;
    if (*value && (parse(value, &number) < 0 || number < key->least || number > key->most))
        return config_refuse(key, value, error);
    *member = number;
    return 0;
}

// In the largest unit that keeps it exact. The last of UNITS has the factor 1.
static void show_number(const uint64_t *member, const struct unit *units, struct buffer *out) {
    while (*member % units->factor != 0)
        units++;
    buffer_printf(out, "%ju%s", (uintmax_t)(*member / units->factor), *member ? units->suffix : "");
}

static int set_count(const struct config_key *key, void *member, const char *value,
                     struct error *error) {
    return set_number(key, member, value, error, units_parse_count);
}

static void show_count(const void *member, struct buffer *out) {
    show_number(member, &(struct unit){.factor = 1, .suffix = ""}, out);
}

static int set_size(const struct config_key *key, void *member, const char *value,
                    struct error *error) {
    return set_number(key, member, value, error, units_parse_size);
}

static void show_size(const void *member, struct buffer *out) {
    static const struct unit units[] = {{.factor = 1024 * MIB, .suffix = "G"},
                                        {.factor = MIB, .suffix = "M"},
                                        {.factor = KIB, .suffix = "K"},
                                        {.factor = 1, .suffix = ""}};
    show_number(member, units, out);
}

static int set_duration(const struct config_key *key, void *member, const char *value,
                        struct error *error) {
    return set_number(key, member, value, error, units_parse_duration);
}

void config_show_duration(const void *member, struct buffer *out) {
    static const struct unit units[] = {{.factor = 3600 * NS_PER_SEC, .suffix = "h"},
                                        {.factor = 60 * NS_PER_SEC, .suffix = "min"},
                                        {.factor = NS_PER_SEC, .suffix = "s"},
                                        {.factor = NS_PER_MS, .suffix = "ms"},
                                        {.factor = 1, .suffix = "ns"}};
    show_number(member, units, out);
}

// The percent sign is needed, because 0.8 could mean 80% or 0.8%.
static int parse_percent(const char *text, uint64_t *hundredths) {
    char *end;
    double percent = strtod(text, &end);
    if (!isdigit((unsigned char)*text) || !streq(end + strspn(end, " \t"), "%") || percent > 1e9)
        return -EINVAL;
    *hundredths = (uint64_t)(percent * 1000 + 5) / 10;
    return 0;
}

static int set_percent(const struct config_key *key, void *member, const char *value,
                       struct error *error) {
    return set_number(key, member, value, error, parse_percent);
}

static void show_percent(const void *member, struct buffer *out) {
    buffer_printf(out, "%.10g%%", (double)*(const uint64_t *)member / 100);
}

static int set_bool(const struct config_key *key, void *member, const char *value,
                    struct error *error) {
    bool flag = false;
    if (*value && units_parse_bool(value, &flag) < 0)
        return error_set(error, -EINVAL, "%s=%.200s is not valid. Give yes or no", key->name,
                         value);
    *(bool *)member = flag;
    return 0;
}

static void show_bool(const void *member, struct buffer *out) {
    buffer_printf(out, "%s", *(const bool *)member ? "yes" : "no");
}

static int set_text(const struct config_key *key, void *member, const char *value,
                    struct error *error) {
    if (strlen(value) >= key->most)
        return error_set(error, -EINVAL, "%s= is longer than %ju bytes. Give %s", key->name,
                         (uintmax_t)key->most - 1, key->example);
    strncpy(member, value, (size_t)key->most);
    return 0;
}

void config_show_text(const void *member, struct buffer *out) {
    buffer_printf(out, "%s", (const char *)member);
}

static int set_path(const struct config_key *key, void *member, const char *value,
                    struct error *error) {
    if (*value && *value != '/')
        return config_refuse(key, value, error);
    return set_text(key, member, value, error);
}

const struct config_type config_count = {.set = set_count, .show = show_count};
const struct config_type config_size = {.set = set_size, .show = show_size};
const struct config_type config_duration = {.set = set_duration, .show = config_show_duration};
const struct config_type config_percent = {.set = set_percent, .show = show_percent};
const struct config_type config_bool = {.set = set_bool, .show = show_bool};
const struct config_type config_text = {.set = set_text, .show = config_show_text};
const struct config_type config_path = {.set = set_path, .show = config_show_text};
