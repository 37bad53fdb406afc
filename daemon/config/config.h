// The settings: defaults, then the file and its drop-ins, then --set.
#pragma once

#include "daemon/config/rules.h"

#define CONFIG_DEFAULT_PATH "/etc/profd/profd.conf"
#define CONFIG_MAX_EVENTS 16

// Compared as bytes. A change from `frequency` on needs new rings.
struct recorder_config {
    uint64_t history_ns;
    uint64_t history_bytes; // 0: from the number of CPUs.
    uint64_t frequency;
    uint64_t ring_bytes; // 0: from the rate.
    uint64_t stack_bytes;
    uint64_t waits;
    uint64_t wait_threshold_ns;
    uint64_t switch_events;
    size_t event_count;
    struct event events[CONFIG_MAX_EVENTS];
};

struct snapshots_config {
    char directory[PATH_MAX];
    uint64_t max_use_bytes;
    uint64_t keep_free_bytes;
    uint64_t checkpoint_ns; // 0: no checkpoints.
    char hook[PATH_MAX];
    uint64_t hook_limit_ns;
};

struct config {
    struct recorder_config recorder;
    struct snapshots_config snapshots;
    struct rules_config rules;
};

// Where the settings come from. A reload reads them all again.
struct config_sources {
    const char *path;      // NULL: the default, which need not exist.
    const char *directory; // From --snapshot-dir, or NULL.
    char **overrides;      // "Section.Key=VALUE"
    size_t override_count;
};

// The error names the file, the line and the remedy. Free the result with free().
int config_load(const struct config_sources *sources, struct config **config, struct error *error);

// In config_keys.c.
// CONFIG must be zeroed.
void config_set_defaults(struct config *config);
// Names are matched in any letter case. An empty VALUE restores the default. ORIGIN is a
// file and line, or an option, for what only config_finish can find wrong.
int config_set(struct config *config, const char *section, const char *key, const char *value,
               const char *origin, struct error *error);
// After the last config_set.
int config_finish(struct config *config, struct error *error);
// Appends the settings in force, in the form of a file.
void config_show(const struct config *config, struct buffer *out);
