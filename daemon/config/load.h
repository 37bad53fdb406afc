// Reads the settings from INI files and the command line. That can block, so once the daemon runs
// it is left to a background job: see reloader.h. Several threads may load at once.
#pragma once

#include "daemon/config/config.h"

#define CONFIG_DEFAULT_PATH "/etc/profd/profd.conf"

// Fixed at the start. A reload reads them all again.
struct config_sources {
    const char *path;      // NULL: the default, which need not exist.
    const char *directory; // From --snapshot-dir, or NULL.
    char **overrides;      // "Section.Key=VALUE"
    size_t override_count;
};

static inline const char *config_main_path(const struct config_sources *sources) {
    return sources->path ? sources->path : CONFIG_DEFAULT_PATH;
}

// The error names the file, the line and the remedy. Free the result with free().
int config_load(const struct config_sources *sources, struct config **config, struct error *error);
