// What each setting means, and which section it belongs to. For the thread that loads a
// configuration.
#pragma once

#include "daemon/config/config.h"

// CONFIG must be zeroed.
void config_set_defaults(struct config *config);
// Names are matched in any letter case. An empty VALUE restores the default. ORIGIN is a
// file and line, or an option, for what only config_finish can find wrong.
int config_set(struct config *config, const char *section, const char *name, const char *value,
               const char *origin, struct error *error);
// After the last config_set.
int config_finish(struct config *config, struct error *error);
// Appends the settings in force, in the form of a file.
void config_show(const struct config *config, struct buffer *out);
