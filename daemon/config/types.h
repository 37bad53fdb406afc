// The kinds of value that a setting can have. They keep no state, so any thread may use them.
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

struct config_key;

struct config_type {
    // An empty VALUE means the member's zero.
    int (*set)(const struct config_key *key, void *member, const char *value, struct error *error);
    // Appends the value as `set` would take it.
    void (*show)(const void *member, struct buffer *out);
};

struct config_key {
    const char *section;
    const char *name;
    const char *fallback; // NULL if the member's zero is the default.
    const struct config_type *type;
    size_t offset;
    uint64_t least;
    uint64_t most;       // For a text, the size of its array.
    const char *example; // What to give instead of a wrong value.
};

// For members of type uint64_t.
extern const struct config_type config_count, config_size, config_duration;
extern const struct config_type config_percent; // In hundredths of a percent.
extern const struct config_type config_bool;
// For arrays of char.
extern const struct config_type config_text, config_path;

void config_show_duration(const void *member, struct buffer *out);
void config_show_text(const void *member, struct buffer *out);

// Says that VALUE won't do, and what would.
int config_refuse(const struct config_key *key, const char *value, struct error *error);
