// A table of keys, which fills in a structure and prints it. SETTINGS is the structure that the
// keys' offsets refer to. Tables are constant, so any thread may use them.
#pragma once

#include "daemon/config/types.h"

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
