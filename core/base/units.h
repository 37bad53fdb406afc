// Durations, sizes and counts as people write and read them.
#pragma once

#include "core/base/base.h"

// All return 0, -EINVAL or -ERANGE, and ignore letter case and spaces around the unit.
// "250ms", "1.5 s", "1h 30min". A bare number is seconds, as in systemd.
int units_parse_duration(const char *text, uint64_t *duration_ns);
// "4096", "32K", "1.5 MiB". Every suffix is a power of 1024, as in systemd.
int units_parse_size(const char *text, uint64_t *size_bytes);
// Decimal, or hexadecimal after 0x.
int units_parse_count(const char *text, uint64_t *count);
int units_parse_bool(const char *text, bool *value);

// Returned by value, so that `units_size(n).text` can be an argument of printf.
struct units_text {
    char text[48];
};

struct units_text units_duration(uint64_t duration_ns);
struct units_text units_size(uint64_t size_bytes);
