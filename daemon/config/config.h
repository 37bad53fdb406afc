// The settings: defaults, then the file and its drop-ins, then --set. A configuration is a plain
// value without pointers. The main thread owns the one in force, and other threads get copies.
#pragma once

#include "daemon/config/rules.h"

#define CONFIG_MAX_EVENTS 16

struct recorder_config {
    uint64_t history_ns;
    uint64_t history_bytes; // 0: from the number of CPUs.
    uint64_t frequency;
    uint64_t ring_bytes; // 0: from the rate.
    uint64_t stack_bytes;
    bool waits;
    uint64_t wait_threshold_ns;
    bool switch_events;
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
