#include "daemon/config/table.h"

#include <strings.h>

const struct config_key *config_table_find(struct config_table table, const char *section,
                                           const char *name) {
    for (const struct config_key *key = table.keys; key < table.keys + table.count; key++)
        if ((!section || strcasecmp(key->section, section) == 0) &&
            (!name || strcasecmp(key->name, name) == 0))
            return key;
    return NULL;
}

int config_table_refuse(struct config_table table, const char *section, const char *name,
                        struct error *error) {
    CLEANUP(buffer_release) struct buffer names = {0};
    for (const struct config_key *key = table.keys; key < table.keys + table.count; key++)
        if (strcasecmp(key->section, section) == 0)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", key->name);
    return error_set(error, -EINVAL, "unknown key '%.100s' under [%s]. Use %s", name, section,
                     names.failed ? "another" : (char *)names.data);
}

int config_key_set(const struct config_key *key, void *settings, const char *value,
                   struct error *error) {
    if (!*value && key->fallback)
        value = key->fallback;
    return key->type->set(key, (char *)settings + key->offset, value, error);
}

void config_table_set_defaults(struct config_table table, void *settings) {
    struct error error;
    for (size_t i = 0; i < table.count; i++)
        (void)config_key_set(&table.keys[i], settings, "", &error);
}

void config_key_show(const struct config_key *key, const void *settings, const char *end,
                     struct buffer *out) {
    const void *member = (const char *)settings + key->offset;
    buffer_printf(out, "%s=", key->name);
    // A zero that can't be written stands for a default that depends on the machine.
    if (key->least == 0 || *(const uint64_t *)member != 0)
        key->type->show(member, out);
    buffer_printf(out, "%s", end);
}
