// The [Trigger NAME] sections: plain values, which are part of struct config.
#pragma once

#include "core/base/buffer.h"
#include "core/perf/event.h"

#define RULE_SECTION "Trigger"
#define RULES_MAX 32
#define RULE_MAX_PER_DAY 1000
#define RULE_WHOLE_SHARE 10000 // Shares are in hundredths of a percent.

enum rule_kind {
    RULE_CPU,
    RULE_PRESSURE,
    RULE_WAIT,
    RULE_EVENT,
    RULE_OOM,
    RULE_EXTERNAL,
    RULE_KINDS,
};

struct rule_pressure {
    uint64_t share;
    char resource[8];
    bool is_full;
};

struct rule_config {
    char name[33];
    char origin[256];    // Where it was last set, for messages.
    enum rule_kind kind; // Which of the next six is set.

    uint64_t cpu_share;
    struct rule_pressure pressure;
    uint64_t wait_ns;
    struct event event;
    bool oom;
    bool external;

    char unit[256];
    char comm[64];
    uint64_t for_ns;
    uint64_t after_ns;
    uint64_t cooldown_ns;
    uint64_t max_per_day;
    bool is_enabled;
};

struct rules_config {
    size_t count;
    struct rule_config rules[RULES_MAX];
};

void rules_config_set_defaults(struct rules_config *config);
// SECTION is what follows "Trigger". ORIGIN is a file and line, or an option.
int rules_config_set(struct rules_config *config, const char *section, const char *key,
                     const char *value, const char *origin, struct error *error);
int rules_config_finish(struct rules_config *config, struct error *error);
void rules_config_show(const struct rules_config *config, struct buffer *out);

bool rules_config_has_key(const char *key);
// Appends the rule's condition on one line: "CPU=80% Unit=db.service".
void rule_config_show_condition(const struct rule_config *rule, struct buffer *out);
