// The kinds of value that a setting can have.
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
    const char *fallback; // Empty if the member's zero is the default.
    const struct config_type *type;
    size_t offset;
    uint64_t least;
    uint64_t most; // For a text, the size of its array.
    const char *example;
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

// In config_table.c. SETTINGS is the structure that the keys' offsets refer to.

struct config_table {
    const struct config_key *keys;
    size_t count;
};

// In any letter case. Either name may be NULL, which matches all.
const struct config_key *config_table_find(struct config_table table, const char *section,
                                           const char *name);
// Says that SECTION has no key NAME, and which it has.
int config_table_refuse(struct config_table table, const char *section, const char *name,
                        struct error *error);
void config_table_set_defaults(struct config_table table, void *settings);
// An empty VALUE restores the default.
int config_key_set(const struct config_key *key, void *settings, const char *value,
                   struct error *error);
// Appends "Key=value", and then END.
void config_key_show(const struct config_key *key, const void *settings, const char *end,
                     struct buffer *out);

// In config_events.c.
extern const struct config_type config_events;     // For struct recorder_config.
extern const struct config_type config_tracepoint; // For struct event.
